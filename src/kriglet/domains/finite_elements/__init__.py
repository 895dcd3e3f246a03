"""What meshes and networks share: elements, their matrices, and a medium that varies."""
