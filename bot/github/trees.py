"""Lists a commit's files through GitHub's API, which truncates a large listing."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from bot.code.source import Entry, EntryPool, Tree

MOST_SUBTREES = 300  # So many folders are fetched for one review, to complete its truncated trees.


class _Folder(NamedTuple):
    prefix: str  # It is the folder's path with a slash at the end, or empty for the root.
    sha: str


class _Listing(NamedTuple):
    files: dict[str, Entry]
    unlisted_folders: list[_Folder]
    truncated: bool


class TreeLister:
    """Each method may raise what `get` raises."""

    def __init__(self, get: Callable[..., Any], pool: EntryPool) -> None:
        self._get = get
        self._pool = pool
        self._lock = threading.Lock()
        self._subtrees: dict[_Folder, _Listing] = {}  # Two commits have most of them in common.

    def at_once(self, commit: str) -> Tree:
        """As much as one request gives."""
        listing = self._list(_Folder("", commit), recursive=1)
        return Tree(listing.files, truncated=listing.truncated)

    def completed(self, commit: str, partial: Tree) -> Tree:
        """Lists the top level alone, and then each of its folders in turn."""
        entries = dict(partial.entries)
        top_level = self._list(_Folder("", commit))
        entries |= top_level.files
        truncated = top_level.truncated
        waiting = list(top_level.unlisted_folders)
        with self._lock:
            while waiting:
                folder = waiting.pop(0)
                if folder not in self._subtrees and len(self._subtrees) >= MOST_SUBTREES:
                    truncated = True
                    continue
                listing = self._subtree(folder)
                entries |= listing.files
                waiting += listing.unlisted_folders
                truncated = truncated or listing.truncated
        return Tree(entries, truncated=truncated)

    def _subtree(self, folder: _Folder) -> _Listing:
        if folder not in self._subtrees:
            listing = self._list(folder, recursive=1)
            if listing.truncated:
                top_level = self._list(folder)
                listing = top_level._replace(files=listing.files | top_level.files)
            self._subtrees[folder] = listing
        return self._subtrees[folder]

    def _list(self, folder: _Folder, **parameters: int) -> _Listing:
        answer = self._get(f"git/trees/{folder.sha}", **parameters)
        files = {}
        folders = []
        for item in answer["tree"]:
            name = folder.prefix + item["path"]
            if item["type"] != "tree":
                path, entry = self._pool.shared(name, item["sha"], item["mode"], size=item.get("size", 0))
                files[path] = entry
            elif "recursive" not in parameters:
                folders.append(_Folder(f"{name}/", item["sha"]))
        return _Listing(files, folders, answer["truncated"])
