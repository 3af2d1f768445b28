"""Power Query flows: reads their M, and lowers it to the steps and relations of a mapping data flow."""
