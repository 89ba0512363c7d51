# US dollars for a million tokens, from Anthropic's price list. Ids match exactly, but for a date at the end.
# The 5.6 models' cache-write prices are computed: 1.25 and 2 times the input price.
date: 2026-12-25
models:
  claude-opus-5-6: {input: 4, output: 20, write_5m: 5, write_1h: 8, read: 0.20}
  claude-opus-5-5: {input: 4, output: 20, write_5m: 5, write_1h: 8, read: 0.20}
  claude-sonnet-5-6: {input: 2, output: 10, write_5m: 2.50, write_1h: 4, read: 0.10}
  claude-sonnet-5-5: {input: 2, output: 10, write_5m: 2.50, write_1h: 4, read: 0.10}
  claude-fable-5-2: &fable-5-2 {input: 8, output: 40, write_5m: 10, write_1h: 16, read: 0.20}
  claude-mythos-5-2: *fable-5-2
  claude-fable-5-1: &fable-5-1 {input: 10, output: 50, write_5m: 12.50, write_1h: 20, read: 0.25}
  claude-mythos-5-1: *fable-5-1
  claude-fable-5: &fable-5 {input: 10, output: 50, write_5m: 12.50, write_1h: 20, read: 1}
  claude-mythos-5: *fable-5
  claude-haiku-5-5: {input: 0.10, output: 0.50, write_5m: 0.125, write_1h: 0.20, read: 0.01, long_prompt_above: 100000, long_prompt_factor: 5}
  claude-opus-5: &opus-5 {input: 5, output: 25, write_5m: 6.25, write_1h: 10, read: 0.50}
  claude-opus-4-8: *opus-5
  claude-opus-4-7: *opus-5
  claude-opus-4-6: *opus-5
  claude-sonnet-5: {input: 2, output: 10, write_5m: 2.50, write_1h: 4, read: 0.20}
  claude-sonnet-4-6: {input: 3, output: 15, write_5m: 3.75, write_1h: 6, read: 0.30}
  claude-haiku-4-5: {input: 1, output: 5, write_5m: 1.25, write_1h: 2, read: 0.10, adaptive_thinking: false}
