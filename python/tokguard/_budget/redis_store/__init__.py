"""The parts of `tokguard.redis.RedisStore`."""
