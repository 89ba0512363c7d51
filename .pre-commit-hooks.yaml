- id: checkrein
  name: Checkrein
  description: Reviews this branch against the main branch before it is pushed.
  entry: checkrein review
  args: [--fail-on, high]
  language: python
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: checkrein-staged
  name: Checkrein (staged)
  description: Reviews this branch and what is staged before each commit.
  entry: checkrein review --staged
  args: [--fail-on, high]
  language: python
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
