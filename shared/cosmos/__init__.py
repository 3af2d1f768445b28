"""Cosmos DB for NoSQL, through its SDK."""
