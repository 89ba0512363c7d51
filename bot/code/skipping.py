"""Which files are not worth a review. No header, attribute or long line that a PR adds exempts its code."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath

from bot.code.diff import Hunk
from bot.code.globs import Globs
from bot.code.source import lines_of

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
_CODE_SUFFIXES = """.bash .bat .c .cc .cjs .clj .cmd .cpp .cs .cts .cxx .dart .erl .ex .exs .fs .go .gradle .groovy
    .h .hh .hpp .hs .java .jl .js .jsx .kt .kts .lua .m .mjs .ml .mm .mts .nix .php .pl .ps1 .py .r .rb .rs .scala .sh
    .sol .sql .svelte .swift .tf .ts .tsx .vb .vue .zig .zsh"""
_OTHER_TEXT = (".css", ".html", ".json", ".toml", ".xml", ".yaml", ".yml", "Dockerfile", "Makefile")
_MINIFIABLE = (".js", ".mjs", ".cjs", ".css", ".svg", ".json")
_LFS_POINTER = re.compile(r"(?:[-+ ](?:version https://git-lfs\S+|oid sha256:[0-9a-f]{64}|size \d+)\n){3,6}")
_FILLER = re.compile(r"\s*+(?://.*|\*.{0,200}|/\*(?:(?!\*/).)*+(?:\*/)?\s*)?")  # blank, a licence or a source map
MINIFIED_LINE = 500  # characters


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _CODE_SUFFIXES.split()


def is_binary(path: str, content: bytes) -> bool:
    """Git's test, but a NUL in a comment does not hide source code."""
    return b"\0" in content[:8000] and not (is_code(path) or path.endswith(_OTHER_TEXT) or content.startswith(b"#!"))


@cache
def _defaults() -> dict[str, Globs]:
    return {
        reason: Globs(line for name in names.split() for line in _files_only(name))
        for reason, names in _BY_NAME.items()
    }


def _files_only(pattern: str) -> list[str]:
    """In a gitignore, `*.lock` would also take in a folder `com.acme.lock` with all that it holds."""
    return [pattern] if pattern.endswith(("**", "/")) else [pattern, f"!{pattern}/"]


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

    def by_content(self, path: str, hunks: Sequence[Hunk], is_new: bool) -> str | None:
        if len(hunks) == 1 and "git-lfs" in hunks[0].body[:100] and _LFS_POINTER.fullmatch(hunks[0].body):
            return "Git LFS pointer"
        if not path.endswith(_MINIFIABLE) or (is_new and is_code(path)) or self._ignore.verdict(path) is False:
            return None
        # The old lines too, and all of them: else one long line would hide an edit to ordinary code.
        texts = [line.text for hunk in hunks for line in hunk.lines if not _FILLER.fullmatch(line.text)]
        is_known = is_new or any(len(line.text) >= MINIFIED_LINE for h in hunks for line in h.lines if line.tag != "+")
        return "minified" if is_known and texts and min(map(len, texts)) >= MINIFIED_LINE else None


def _marked_as(kind: str, attributes: str) -> Globs | None:
    name, patterns = f"linguist-{kind}", []
    for pattern, *marks in filter(None, map(str.split, lines_of(attributes.removeprefix("\ufeff")))):
        if {name, f"{name}=true"} & set(marks):
            patterns += _files_only(pattern)
        elif {f"-{name}", f"{name}=false"} & set(marks):
            patterns.append(f"!{pattern}")
    with contextlib.suppress(ValueError):
        return Globs(patterns) if patterns else None
    return None
