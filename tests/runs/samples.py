"""Usage as Anthropic's API and Claude Code give it."""


def claude(fresh, output, read=0, written=0, **more):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": fresh, "output_tokens": output, **cache, **more}


def agent(fresh, output, read=0, written=0):
    cache = {"cacheReadInputTokens": read, "cacheCreationInputTokens": written}
    return {"inputTokens": fresh, "outputTokens": output, **cache, "costUSD": 0.25, "contextWindow": 200_000}
