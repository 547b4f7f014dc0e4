- id: claude-flow-check
  name: claude-flow check
  description: Applies the rules in .claude/rules to the staged changes.
  entry: claude-flow check --staged
  language: python
  pass_filenames: false
  always_run: true
