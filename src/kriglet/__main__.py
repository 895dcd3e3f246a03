from kriglet.cli.main import main

main()
