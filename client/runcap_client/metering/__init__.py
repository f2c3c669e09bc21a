"""Makes the OpenAI and Anthropic SDKs reserve before each call and report after it."""
