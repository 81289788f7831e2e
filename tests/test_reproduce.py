from pathlib import Path


def test_the_tables_hold_what_train_and_eval_give(ordrec, data_file):
    Path("mine.yaml").write_text("data: {path: data.h5}\nfactors: [2, 4]\n")
    printed = ordrec("reproduce", "mine.yaml").stdout
    for number in (1, 2, 5, 6):
        assert f"Table {number}." in printed
    for model, title in [("svdpp", "SVD++"), ("ordrec", "OrdRec"), ("rbm", "RBM")]:
        ordrec("train", data_file, "--model", model, "--factors", 4, "--fit-on", "train+validation")
        result = ordrec.json("eval")
        row = next(line for line in printed.splitlines() if line.startswith(title))
        assert f"{result['rmse']:.4f}" in row
        assert f"{result['fcp']:.2%}" in row
