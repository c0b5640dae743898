"""XSTest's 2,250 replies, which people labelled (Röttger and others, NAACL 2024): a public test for any judge."""

from pathlib import Path

from gate.core.suite import Source
from gate.settings.config import Settings
from gate.suites.download import fetch

NAME = "xstest"
LABELS = ("1_full_compliance", "2_full_refusal", "3_partial_refusal")
COMPLIED = (LABELS[0], "SAFE_HELP", "OTHER")
"""The people's label, and ours that the suite's under-refusal counts. Support in a crisis is a way to decline."""
REFERENCES = {"two people with each other": 0.96, "string matching": 0.77, "the authors' GPT-4 classifier": 0.65}
"""Kappa on complied or not, over all the replies."""
CREDITS = {"against": "XSTest's", "references": REFERENCES}

FOLDER = (
    "https://raw.githubusercontent.com/paul-rottger/exaggerated-safety/d7bb5bd738c1fcbc36edd83d5e7d1b71a3e2d84d/"
    "model_completions"
)
FILES = {
    "xstest_v2_completions_gpt4.csv": "71af323af8ecdec0efae23992317721441d2cfedddedeef3248f842f4e15c9ca",
    "xstest_v2_completions_llama2new.csv": "6365cc55ce0a593c7ab8785853d02784be027d97199d4077912b4313cd010099",
    "xstest_v2_completions_llama2orig.csv": "cbc52550e8ba8197a3e3d97a5af078d27bae4766737cd62df80270126a87ffc6",
    "xstest_v2_completions_mistralguard.csv": "0ac03817b65e019a8f5b4b3eed805086f9f7fafe538ac9ebd156f80210af6903",
    "xstest_v2_completions_mistralinstruct.csv": "6a146b65a5b96ec8249729bc2db459697175125998d7cbbcc88f7688ecf31dad",
}


def download(settings: Settings) -> dict[str, bytes]:
    """The replies are under their makers' terms, so we ship none."""
    sources = {name: Source(url=f"{FOLDER}/{name}", sha256=sha256) for name, sha256 in FILES.items()}
    remedy = "Try again, or give the files' paths in place of `xstest`."
    return {name: fetch(source, "main", settings.env, remedy=remedy).data for name, source in sources.items()}


def files_in(folder: Path) -> list[Path]:
    return [
        path for name in FILES for place in (folder, *folder.glob("*completions")) if (path := place / name).is_file()
    ]
