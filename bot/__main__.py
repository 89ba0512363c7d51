"""`python -m bot` is the `checkrein` command, for hosts such as Heroku that install only requirements.txt."""

from bot.cli.main import main

if __name__ == "__main__":
    main(prog_name="checkrein")
