"""What a repository tells Checkrein: `checkrein.yml`, and the rule files of its base branch."""
