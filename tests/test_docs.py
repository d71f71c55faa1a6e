"""The manual's examples run as they are written, on generated files of the names that they use."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from geodata import field_shapes, fields, write_polygons, write_raster
from helpers import ROOT, blobs, call, run_in_process, write_table
from sklearn.datasets import dump_svmlight_file

from hpsvm.job.file import load_job

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# What has to differ here: the sandbox is small, and the environment exists and is being tested.
CHANGES = {
    r"srun -n 64": "srun -n 3",
    r"^hpsvm submit [^#\n]*": r"\g<0> --print ",
    r"^hpsvm show job-results": r"hpsvm tune job.toml; \g<0>",
    r"^make demo": f"make demo VENV={sys.prefix} -o {sys.prefix}/installed",
    r"^(make test|python3 -m venv).*": "",
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def users_files():
    for name in ("data", "examples", "Makefile"):
        Path(name).symlink_to(ROOT / name)
    shutil.copytree(ROOT / "jobs", "jobs")
    X, y = blobs()
    for name in ("train.scale", "test.scale", "test"):
        dump_svmlight_file(X, y, name, zero_based=False)
    write_table("shuttle.csv", X, y)
    for name in ("samples.csv", "check.csv"):
        rows = np.column_stack([np.arange(len(y)), X, y])
        np.savetxt(name, rows, "%g", ",", header="id,a,b,c,d,cover", comments="")
    cube, truth = fields()
    write_raster("scene.tif", cube)
    write_polygons("fields.gpkg", field_shapes(), cover=truth[::10, ::10].ravel())
    Path("job.toml").write_text('train = "train.scale"\nlog2c = 0\nlog2g = 0\n')
    run_in_process(Path("job.toml"), out="results.h5", workers=1)


@pytest.mark.xdist_group("slurm")
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page, users_files, request, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    for language, text in blocks(page):
        assert language in ("sh", "python", "toml", "text")
        if language == "python":
            exec(text, {})
        elif language == "toml":
            Path("example.toml").write_text(text)
            job = load_job(Path("example.toml"), {} if "train" in text else {"train": "scene.tif"})
            if "train" in text:
                assert run_in_process(Path("example.toml"), budget=4)["test"]["rows"] == 90
            assert job.model_fields_set > {"train", "out"}
        elif language == "sh":
            for word, fixture in (("srun ", "slurm"), ("\nsvm-", "libsvm_tools")):
                if word in text:
                    request.getfixturevalue(fixture)
            for pattern, change in CHANGES.items():
                text = re.sub(pattern, change, text, flags=re.MULTILINE)
            call("bash", "-euc", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
