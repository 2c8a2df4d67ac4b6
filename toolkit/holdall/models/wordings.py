"""How servers word their errors and stop reasons. All are regular expressions, matched in any letter case."""

OVERFLOW_PATTERNS = [
    r"context.length.exceeded|exceed_context_size_error|context.window.exceeded|model_max_prompt_tokens_exceeded",
    r"(prompt|input|conversation|messages?) (is |are |was )?too (long|large)",
    r"maximum (context|prompt) length",
    r"context (length|size|window) (is |of )only",  # vLLM, LM Studio
    r"context (length|size|window|limit) (has been |was |is )?(exceed|reached|overflow)",
    r"(exceed\w*|longer than|greater than|larger than) (the |this )?(model\W?s? |available |max\w* |allowed )*context",
    r"(input|prompt)[ _](token count|tokens|length).{0,40} exceed",
    r"exceed\w* (the )?(model\W?s? |max\w* )+(allowed |input |message )*(token|length|model length)",
    r"longer than the max\w* model length",
    r"cannot truncate prompt|tokens to keep from the initial prompt",  # LM Studio
    r"reduce the length of the (messages|input|prompt)",  # Groq, Cerebras
    r"range of input length should be",  # Alibaba
    r"`?inputs`? (tokens \+ `?max_new_tokens`? must be|must have less than)",  # Hugging Face TGI, Together
    r"too many tokens: (total number|size limit)|too many (input|total text) (tokens|bytes)",  # Cohere, Bedrock
    r"tokens_limit_reached",  # GitHub Models
    r"max_tokens must be at least 1, got -",  # older vLLM
    r"(输入|上下文|prompt|token).{0,20}(超长|过长|超过|超出)|(超过|超出).{0,20}上下文",
]
"""What marks an overflow. Append your server's wording; groups named `limit` and `size` are read as tokens."""

LIKELY_OVERFLOW = [
    r"\b(input|prompt|messages|request|conversation|context|sequence|total)\b",
    r"\b(tokens?|context|sequence length)\b",
    r"exceed|(more|greater|longer|larger) than|too (long|large|many|big|small)|over the (limit|max)|not fit|overflow",
]
"""A refusal in unknown words is taken for an overflow if it has all of these, and none of `NOT_ABOUT_THE_WINDOW`."""
NOT_ABOUT_THE_WINDOW = [r"max_?\w*tokens|(output|completion) tokens|budget|quota|credit|afford|deadline"]

OVERFLOW_NUMBERS = [
    r"context limit: (?P<size>\d+) \+ \d+ > (?P<limit>\d+)",
    r"(?P<size>\d+)( tokens)? > (?P<limit>\d+)",
    r"n_ctx\W+(?P<limit>\d+)",
    r"(n_prompt_tokens|n_keep)\W+(?P<size>\d+)",
    r"current length is (?P<size>\d+) while limit is (?P<limit>\d+)",
    r"(?P<limit>\d+) maximum context length",
    r"(context|prompt|model|allowed|input) (length|size|window)( limit)?( is| of)?( only)?:? \(?(?P<limit>\d+)"
    r"(?!\d| tokens\)? (exceed|is longer)|\)? (exceed|is longer))",
    r"(limit of|tokens allowed|token limit:|max size:|must be <=|less than|should be \[1,|, max) \(?(?P<limit>\d+)",
    r"(?P<size>\d+) (in the messages|input tokens|`?inputs`? tokens|tokens from the input)",
    r"(resulted in|requested about|requested:|token count( of)?|requested tokens|request|contains|the first|given:"
    r"|input( length)?|too long|prompt \(length) \(?(?P<size>\d+)",
]
"""Where an overflow names the window and the request's size. The first match for each counts."""

QUOTA = r"Limit:? (?P<limit>\d+), (Used:? \d+, )?Requested:? ~?(?P<size>\d+)"
RATE_LIMIT = [r"rate.?limit|throttl|too many requests|tokens per (min|day)"]
BUSY = [r"too many tokens|overloaded|resource.exhausted"]

NO_ACCESS = [
    r"insufficient.(quota|balance|credits)|credit balance is too low|exceeded_current_quota",
    r"api.key.(invalid|not.valid|expired)|(invalid|incorrect).(x-)?api.key",
]

TOO_MANY_BYTES = [
    r"request_too_large|(payload|message) size( \d+)? exceeds|request (entity|body) (is )?too large",
    r"too (many images|much media)|image exceeds|\d+ PDF pages",
    r"at most [1-9]\d* image|supports up to \d+ images|maximum number of images",
]

# A model's name may hold these words too, as in `llama-3.2-vision`.
_MEDIA_WORDS = r"images?|image_url|input_image|input_file|vision|multi-?modal|pdfs?|media.type|mime.?type"
MEDIA = rf"(?<![\w/-])({_MEDIA_WORDS})(?![\w/-])"
MEDIA_REFUSED = [
    rf"{MEDIA}.{{0,60}}(not (currently |yet )?(supported|enabled|allowed|valid)|unsupported|invalid|only supported)",
    rf"(not|n't|no endpoints found that) (currently )?(support|accept|allow)\w*.{{0,40}}{MEDIA}",
    rf"(unsupported|invalid|unknown variant|not a valid|not a) .{{0,25}}{MEDIA}",
    rf"(could not|cannot|unable to|failed to|error while) (process|load|decod|download|ident|fetch).{{0,30}}{MEDIA}",
    r"invalid_image|image_parse_error|image_too_(large|small)|image dimensions|image does not match",
    r"at most 0 image|missing data required for image|document has no pages",
    # What servers for a model that reads only text say of any message with a picture:
    r"content\W* must be a string|only \W?text\W? content|unexpected item type in content",
]
"""These count even with the status of a server's own fault. Any other refusal need only mention `MEDIA`."""

MALFORMED_CALL = [
    r"tool_use_failed|output_parse_failed|tool call validation failed",  # Groq
    r"error parsing tool call|tool call parsing failed|XML syntax error",  # Ollama
    r"failed to parse (tool call|input at pos)|model produced output that does not match",  # llama.cpp
    r"model produced invalid (sequence|content)|malformed.(function|tool).call",  # Bedrock, OpenAI, Gemini
    r"(model|failed to) generated? (an? )?(invalid |valid )?tool.call",
]

REQUEST_AT_FAULT = [r"roles must alternate|jinja exception|invalid_request_error|INVALID_ARGUMENT"]
"""A refusal that comes with the status of a server's own fault, from llama.cpp or through a gateway."""

# Stop reasons, in the order in which they are tried. Any other word, such as `eos` or `end_turn`, is a normal end.
STOPPED_AT_WINDOW = r"context.?(window|length|limit|size)|^model_length$"
STOPPED_AT_BAD_CALL = r"malformed.*call|unexpected_tool_call|schema_enforcement_failed"
STOPPED_BY_FILTER = r"refusal|filter|sensitive|safety|guardrail|recitation|prohibited|block|toxic|moderat"
STOPPED_BY_FAULT = (
    r"error|fail|abort|cancel|interrupt|disconnect|terminat|kill|crash|exception|preempt|unload"
    r"|insufficient|overload|unavailable|busy|capacity|time.?out|timed.out|deadline"
    r"|malformed|repetition|too_many|in_progress|queued|unspecified|^other$"
)
STOPPED_AT_LIMIT = r"length|max_\w*tokens|token_limit|truncat|incomplete|continuation"
