"""Tells text from binary data. A NUL proves nothing: UTF-16 is full of them, and a comment can hold one."""

import re
from pathlib import PurePosixPath

from bot.code.skipping import has_binary_name, is_code
from bot.code.source import text_of

SAMPLE_BYTES = 8000  # Git looks as far for a NUL.
MOST_NULS = 0.8  # as a share of the sample; in UTF-32, three of four bytes are NULs
MOST_ODD = 0.05  # as a share of the sample's other characters
_ODD_CHARACTER = re.compile("[\x01-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
_OTHER_TEXT = (".css", ".html", ".ipynb", ".json", ".toml", ".xml", ".yaml", ".yml", "Dockerfile", "Makefile")
# Some files with these names are text, so they are skipped only if they hold a NUL too.
_DATA_SUFFIXES = """.a .aab .aac .aar .ai .apk .arrow .avi .avro .bin .blend .br .cab .cer .ckpt .crx .cur .dat .db .deb
    .der .dex .dmg .doc .ds_store .epub .fbx .feather .flac .gguf .glb .gpg .h5 .hdf5 .heic .icns .idx .img .ipa .iso
    .jks .joblib .keystore .lib .lz4 .m4a .m4v .mat .mkv .mo .msi .nib .node .npy .npz .nupkg .o .obj .odp .ods .odt
    .onnx .opus .orc .p12 .pack .pb .pcap .pdb .pfx .pickle .pkl .ppt .pt .pth .pyd .rar .rdata .rds .rpm .safetensors
    .shp .sketch .snk .sqlite3 .stl .swf .tar .tflite .tga .tif .ttc .vsix .war .xcf .xls .zst""".split()


def is_binary(path: str, content: bytes) -> bool:
    """Whether this content cannot be shown as text."""
    if b"\0" not in content[:SAMPLE_BYTES]:
        return False
    sample = text_of(content[:SAMPLE_BYTES])
    is_source = is_code(path) or path.endswith(_OTHER_TEXT) or sample.startswith("#!")
    if is_source or "\0" not in sample:
        return False
    return is_known_binary_format(path) or not _reads_as_text(sample)


def is_known_binary_format(path: str) -> bool:
    """Only such a file may go without a review for being binary. Any other could be code in disguise."""
    file = PurePosixPath(path.lower())
    return has_binary_name(str(file)) or (file.suffix or file.name) in _DATA_SUFFIXES


def _reads_as_text(sample: str) -> bool:
    nuls = sample.count("\0")
    if nuls > MOST_NULS * len(sample):
        return False
    return len(_ODD_CHARACTER.findall(sample)) <= MOST_ODD * (len(sample) - nuls)
