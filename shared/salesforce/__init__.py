"""Salesforce, through Bulk API 2.0 and, for what that cannot answer, the REST API."""
