"""Fit the real data sets on their own domains: `python studies/real_domains.py DATA_FOLDER pems|cortex|slovenia`."""

import sys
from pathlib import Path

import pandas as pd

import kriglet as kg


def pems(folder: Path) -> None:
    speeds, scores = pd.read_csv(folder / "observations.csv"), {}
    for name, domain in {"network": kg.Network(folder / "edges.geojson"), "straight lines": None}.items():
        fit = kg.fit("speed ~ 1", speeds, coords=("lon", "lat"), domain=domain)
        scores[name] = fit.cross_validate().scores
        print(fit, end="\n\n")
    print(pd.DataFrame(scores).T)


def cortex(folder: Path) -> None:
    vertices = pd.read_csv(folder / "vertices.csv")
    mesh = kg.Mesh(vertices[["x", "y", "z"]].to_numpy(), pd.read_csv(folder / "triangles.csv").to_numpy())
    options = {"coords": ("x", "y", "z"), "domain": mesh, "covariance": kg.Matern(smoothness=2)}
    print(kg.fit("thickness ~ curvature", vertices[vertices["thickness"] > 0], **options))


def slovenia(folder: Path) -> None:
    areas = pd.read_csv(folder / "areas.csv")
    lattice = kg.Lattice(folder / "adjacency.csv", areas["id"])
    options = {"coords": "id", "domain": lattice, "covariance": kg.CAR(intrinsic=True), "nugget": "estimate"}
    fit = kg.fit("log((observed + 0.5) / expected) ~ se_score", areas, **options)
    print(fit, fit.compare().drop(columns="assumption"), sep="\n\n")


if __name__ == "__main__":
    {each.__name__: each for each in (pems, cortex, slovenia)}[sys.argv[2]](Path(sys.argv[1]) / sys.argv[2])
