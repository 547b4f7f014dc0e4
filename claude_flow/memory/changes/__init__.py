"""What has changed in a memory, in a form that other copies can take in any order, and twice.

Exports and the team's server both carry these changes. docs/architecture.md explains the scheme.
"""
