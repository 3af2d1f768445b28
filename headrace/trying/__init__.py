"""`headrace try`: runs pipelines on made-up data. See docs/try.md."""
