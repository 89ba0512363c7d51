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
