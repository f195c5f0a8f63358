"""What the API and the commands do, wired from the layers below."""
