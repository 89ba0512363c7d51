"""Which files are not worth a review. Only names and the base branch decide, so a PR cannot exempt its own code."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath

from bot.review.diff import Hunk
from bot.review.globs import Globs
from bot.review.source import lines_of

_BY_NAME = {
    "lock file": """*.lock *.lockb *.lockfile package-lock.json npm-shrinkwrap.json pnpm-lock.yaml go.sum go.work.sum
        packages.lock.json Package.resolved .terraform.lock.hcl pylock.toml""",
    "vendored": "vendor/ vendored/ third_party/ third-party/ node_modules/ bower_components/ Pods/ .yarn/",
    "minified": "*.min.js *.min.mjs *.min.css *.js.map *.css.map",
    "generated": """*_pb2.py *_pb2.pyi *_pb2_grpc.py *.pb.go *.pb.gw.go *.pb.cc *.pb.h zz_generated*.go *.g.dart
        *.freezed.dart *.designer.cs *.Designer.cs *.generated.* __generated__/ *.snap /dist/""",
    "binary": """*.png *.jpg *.jpeg *.gif *.webp *.avif *.ico *.bmp *.tiff *.psd *.pdf *.zip *.gz *.tgz *.bz2 *.xz *.7z
        *.jar *.whl *.woff *.woff2 *.ttf *.otf *.eot *.mp3 *.mp4 *.mov *.wav *.ogg *.webm *.exe *.dll *.so *.dylib
        *.wasm *.class *.pyc *.docx *.xlsx *.pptx *.parquet *.sqlite""",
}
_CODE_SUFFIXES = """.bash .bat .c .cc .cjs .clj .cmd .cpp .cs .dart .erl .ex .exs .go .groovy .h .hpp .hs .java .js
    .jsx .kt .lua .m .mjs .php .pl .ps1 .py .r .rb .rs .scala .sh .sol .sql .svelte .swift .tf .ts
    .tsx .vue .zig"""
_MINIFIABLE = (".js", ".mjs", ".cjs", ".css", ".svg", ".json")
_LFS_POINTER = re.compile(r"(?:[-+ ](?:version https://git-lfs\S+|oid sha256:[0-9a-f]{64}|size \d+)\n){3,6}")
MINIFIED_LINE = 500  # characters, on average


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _CODE_SUFFIXES.split()


def is_binary(path: str, content: bytes) -> bool:
    """Git's test, but a NUL in a comment does not hide source code."""
    return b"\0" in content[:8000] and not is_code(path) and not content.startswith(b"#!")


@cache
def _defaults() -> dict[str, Globs]:
    return {reason: Globs(patterns.split()) for reason, patterns in _BY_NAME.items()}


class SkipRules:
    def __init__(self, ignore: Sequence[str] = (), attributes: Mapping[str, str] | None = None) -> None:
        """`attributes` holds the base branch's `.gitattributes` files by path."""
        self._ignore = Globs(ignore)
        self._marked = [
            (path.removesuffix(".gitattributes"), kind, globs)
            for path, text in sorted((attributes or {}).items(), key=lambda item: -item[0].count("/"))
            for kind in ("generated", "vendored")
            if (globs := _marked_as(kind, text))
        ]

    def by_name(self, path: str) -> str | None:
        if (ignored := self._ignore.verdict(path)) is not None:
            return "ignored by the config" if ignored else None
        unmarked = set()
        for folder, kind, globs in self._marked:
            marked = globs.verdict(path.removeprefix(folder)) if path.startswith(folder) else None
            if marked and kind not in unmarked:
                return kind
            if marked is False:
                unmarked.add(kind)
        return next((reason for reason, globs in _defaults().items() if path in globs and reason not in unmarked), None)

    def by_content(self, path: str, hunks: Sequence[Hunk]) -> str | None:
        if len(hunks) == 1 and "git-lfs" in hunks[0].body[:100] and _LFS_POINTER.fullmatch(hunks[0].body):
            return "Git LFS pointer"
        if not hunks or not path.endswith(_MINIFIABLE) or self._ignore.verdict(path) is False:
            return None
        # Both sides must look minified, or one long line would hide an edit to ordinary code.
        sides = ([len(line.text) for hunk in hunks for line in hunk.lines if line.tag != other] for other in "+-")
        return "minified" if all(sum(lengths) >= MINIFIED_LINE * len(lengths) for lengths in sides) else None


def _marked_as(kind: str, attributes: str) -> Globs | None:
    name, patterns = f"linguist-{kind}", []
    for pattern, *marks in filter(None, map(str.split, lines_of(attributes.removeprefix("\ufeff")))):
        if {name, f"{name}=true"} & set(marks):
            patterns.append(pattern)
        elif {f"-{name}", f"{name}=false"} & set(marks):
            patterns.append(f"!{pattern}")
    with contextlib.suppress(ValueError):
        return Globs(patterns) if patterns else None
    return None
