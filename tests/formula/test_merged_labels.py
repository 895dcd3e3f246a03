import kriglet as kg


def test_the_summary_lists_merged_labels_of_factors_and_replicates(sites):
    sites.loc[100, "soil"] = "CLAY"
    sites["season"] = ["Dry"] + ["dry"] * 29 + ["wet"] * 30
    fit = kg.fit("z ~ soil", sites, coords=("x", "y"), replicate="season", covariance=kg.Matern(smoothness=0.5))
    summary = " ".join(str(fit).split())
    assert "'CLAY' as 'clay'" in summary
    assert "'Dry' as 'dry'" in summary
