"""A real git repository in a folder."""

import subprocess

OPTIONS = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"]


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-b", "main", "--template=")

    def output(self, *arguments):
        command = ["git", *OPTIONS, *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout.decode(errors="replace")

    def git(self, *arguments):
        return self.output(*arguments).strip()

    def write(self, files):
        for path, content in files.items():
            file = self.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            if content is not None:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "A commit")
        return self.git("rev-parse", "HEAD")
