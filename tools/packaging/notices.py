"""Collects the licences of the build environment's libraries that go into a package."""

import json
import shutil
from pathlib import Path
from typing import Any

from relocate import ENVIRONMENT

HEADERS_ONLY = {"cli11", "cppzmq", "nlohmann_json"}
HEADING = """\
Shoal's packages hold these libraries, as conda-forge builds them. The folder of each one's name has
its licence. Only paths and names inside their files were changed, so that they are found beside
Shoal; they are shared libraries, and can be replaced. Their sources are at the addresses below.

"""


def packages_of(libraries: set[str]) -> list[dict[str, Any]]:
    """The records of the packages that own these files of the environment's lib folder."""
    # Links may belong to another package than the files that they lead to.
    missing = {(ENVIRONMENT / "lib" / name).resolve() for name in libraries}
    packages = []
    for path in sorted(ENVIRONMENT.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        owned = missing & {ENVIRONMENT.resolve() / file for file in package["files"]}
        if owned or package["name"] in HEADERS_ONLY:
            packages.append(package)
            missing -= owned
    if missing:
        raise SystemExit(f"error: no package owns {min(missing)}, so its licence is not known")
    return packages


def write(libraries: set[str], folder: Path) -> None:
    lines = []
    for package in packages_of(libraries):
        name, info = package["name"], Path(package["extracted_package_dir"]) / "info"
        # The compiler's libraries install theirs.
        texts = [
            ENVIRONMENT / file for file in package["files"] if file.startswith("share/licenses/")
        ]
        texts += [file for file in sorted(info.glob("licenses/**/*")) if file.is_file()]
        if not texts or not info.is_dir():
            raise SystemExit(
                f"error: the licence of {name} is not in {info}; if the package cache was cleaned, "
                f"delete {ENVIRONMENT} to have it installed again"
            )
        (folder / name).mkdir(parents=True)
        for number, text in enumerate(texts):
            taken = (folder / name / text.name).exists()
            shutil.copyfile(text, folder / name / (f"{number}-{text.name}" if taken else text.name))
        home = json.loads((info / "about.json").read_text()).get("home", "")
        lines.append(f"{name} {package['version']}\n  {package['license']}\n  {home}\n")
    (folder / "NOTICES.txt").write_text(HEADING + "".join(lines))
