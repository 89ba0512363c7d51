"""The answer to `/review help`."""

HELP = """Anyone with write access can start a line of a comment, a reply or a review with one of these:

| Command | Does |
|---|---|
| `/review` | reviews what is still unreviewed or, if nothing is, the whole pull request again |
| `/review full` | reviews everything, as if for the first time |
| `/review focus <text>` | does the same, with your words as an extra focus |
| `/review ask <question>` | answers from the code; so does a line that starts by mentioning the App |
| `/review dismiss F2 [reason]` | closes a finding for good, as ticking its box or resolving its thread does |
| `/review remember <rule>`, `/review forget L1` | adds a lesson for later reviews, or removes one |
| `/review accept <reason>` | lets this commit merge without a complete review |
| `/review stop` | stops the running review, which posts what it has |
| `/review pause`, `/review resume` | turns automatic reviews off and on for this pull request |
| `/review status` | shows what was spent, the settings in effect, and what the last review read |
| `/review help` | shows this |"""
