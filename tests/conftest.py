import os
import shutil

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            arguments = ["--disable-background-networking", "--disable-component-update"]
            launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("needs chromium on PATH, or `playwright install chromium`")
        yield launched
        launched.close()
