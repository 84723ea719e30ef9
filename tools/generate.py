"""Write the generated files: the wire code, the config's reference pages and its JSON Schema.

With --check, write nothing and fail if any of them is stale.
"""

import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

from lexci.config.reference import compatibility_page, json_schema, reference_page

ROOT = Path(__file__).resolve().parents[1]
WIRE = ROOT / "lexci/wire/v1"


def wire_code() -> dict[Path, str]:
    protos = sorted((ROOT / "proto").rglob("*.proto"))
    services = [path for path in protos if "\nservice " in path.read_text()]
    with tempfile.TemporaryDirectory() as out:
        for outputs, files in ((("python", "pyi"), protos), (("grpc_python",), services)):
            flags = [f"--{output}_out={out}" for output in outputs]
            if protoc.main(["protoc", f"-I{ROOT / 'proto'}", *flags, *map(str, files)]):
                sys.exit("protoc failed")
        # The proto package is lexci.v1, and its Python package lexci.wire.v1.
        return {
            WIRE / path.name: path.read_text()
            .replace("from lexci.v1 import", "from lexci.wire.v1 import")
            .replace(f"'lexci.v1.{path.stem}'", f"'lexci.wire.v1.{path.stem}'")
            for path in Path(out, "lexci/v1").iterdir()
        }


def main(check: bool) -> None:
    files = wire_code()
    files[ROOT / "docs/configuration-reference.md"] = reference_page()
    files[ROOT / "docs/compatibility.md"] = compatibility_page()
    files[ROOT / "docs/lexci.schema.json"] = json_schema()
    stale = [p for p, text in files.items() if not p.exists() or p.read_text("utf-8") != text]
    left_over = [path for path in WIRE.glob("*_pb2*") if path not in files]
    if check and stale + left_over:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale + left_over)
        sys.exit(f"stale: {names}; run make generate")
    for path in stale:
        path.write_text(files[path], "utf-8")
    for path in left_over:
        path.unlink()


if __name__ == "__main__":
    main(check="--check" in sys.argv[1:])
