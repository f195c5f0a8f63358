"""From a request that the cache lacks to its completion: queue, batches and back ends."""
