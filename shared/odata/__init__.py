"""Reading OData services, versions 2 to 4, and Dataverse's Web API, which is one of them."""
