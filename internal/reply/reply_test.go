package reply_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// The replies in this file were written for these tests.

func errorBody(message string) string { return `{"error":{"message":` + JSONOf(message) + `}}` }

func failureOf(t *testing.T, status int, header map[string][]string, body string) *Failure {
	t.Helper()
	f := ErrorAs[*Failure](t, CheckReply(status, header, []byte(body)))
	Equal(t, "status", f.Status, status)
	return f
}

const successEvent = `data: {"id":"chatcmpl-made-up-for-this-test","object":"chat.completion.chunk","created":1893585600,` +
	`"model":"some-model-2030","choices":[{"index":0,"delta":{"content":" there"},"finish_reason":null}]}`

var successes = []string{
	"", "data: [DONE]\n\n", ": keep-alive\n\n", successEvent, "an error: in plain text\n" + errorBody("quoted by the model"),
	`{"error":null}`, `{"error": null, "errors": []}`, `{"error":""}`, `{"error":false}`, `{"error":{"code":0,"message":""}}`,
	`{"choices":[{"message":{"content":` + JSONOf(errorBody("rate limit exceeded")) + `}}]}`,
	`{"choices":[{"message":{"error":"a tool's argument"}}]}`,
	`{"content":[{"type":"tool_use","input":{"type":"error","error":"overloaded"}}]}`,
	`{"response":"{\"error\": \"the model wrote this\"}","done":false}`,
	`{"reply":"hi","success":true,"base_resp":{"status_code":0,"status_msg":"success"}}`, `{"base_resp":{"status_msg":""}}`,
	`{"response":{"error":"a field of the model's JSON"}}`, `{"error":{"code":0,"message":"success"}}`, `{"error_code":0,"error_msg":""}`,
	`{"promptFeedback":{"blockReason":"BLOCK_REASON_UNSPECIFIED"}}`, "error: {said the speaker}",
	`note: {"text":"error"}`, "event: delta\ndata: error\n", `[[[[{"error":"deep in a tensor"}]]]]`, `{"delta":"error:1"}`, "retry: error",
	`{"choices":[{"success":false,"text":"error"}]}`, `{"delta":{"valueException":1}}`, `{"base_resp":{"status_msg":"fine","status_code":0}}`,
	`{"error":{"detail":{"code":0}}}`, `{"text":"a" "error":"no comma"}`, `{"type":"text","error"}`,
	`note: {"error":"in plain text"}`, `{"text":"a" x"error":1}`, `{"error":""x}`, `{"` + strings.Repeat("a", 53) + `Exception":1}`,
	`{"choices":[{"finish_reason":"stop","stop_reason":"error"}]}`, `{"choices":[{"message":{"refusal":""},"finish_reason":"length"}]}`,
	`{"promptFeedback":{"blockReason":"BLOCKED_REASON_UNSPECIFIED"}}`, `{"metadata":{"error":"mine","finish_reason":"error"}}`,
	`{"code":200,"message":"done"}`, `{"code":7,"message":"done","data":{"answer":1}}`, `{"status":"queued","message":"in line"}`,
	`{"stop_reason":"model_context_window_exceeded"}`, `{"delta":{"finish_reason":"ERROR_LIMIT"}}`, `{"stop_reason":"pause_turn"}`,
	`{"candidates":[{"finishReason":"STOP"}],"promptFeedback":{"safetyRatings":[]}}`,
	"event: delta\nid: 4\ndata: error\n\nevent: delta\ndata: {\"text\":\"event: error\"}\n\n",
}

func TestSuccesses(t *testing.T) {
	for _, body := range successes {
		Equal(t, body, CheckReply(200, map[string][]string{"Retry-After": {"5"}}, []byte(body)), nil)
	}
	Equal(t, "204", CheckReply(204, nil, nil), nil)
}

func TestCauseByStatusAlone(t *testing.T) {
	for cause, statuses := range map[Cause][]int{
		Unreachable: {0, 302}, Invalid: {400, 415, 422}, Unauthorized: {401, 403}, OutOfQuota: {402}, ModelMissing: {404, 410},
		TooSlow: {408, 504, 524}, TooLarge: {413}, RateLimited: {429}, Overloaded: {409, 500, 502, 503, 529, 999},
	} {
		for _, status := range statuses {
			for _, body := range []string{"", "{}", `{"error":`, "\x00\xff", "<html><script>quota('too long')</script></html>"} {
				Equal(t, fmt.Sprint(status, body), failureOf(t, status, nil, body).Cause, cause)
			}
		}
	}
}

var causeCases = []struct {
	status  int
	message string
	want    Cause
}{
	{400, "Your wallet has insufficient funds.", OutOfQuota},
	{403, "This team has used all of its credits.", OutOfQuota},
	{429, "Daily request limit reached.", OutOfQuota},
	{400, "Service quota reached for this account.", OutOfQuota},
	{500, "账户余额不足", OutOfQuota},
	{402, "Context length limit: 9000 > 8000 tokens", OutOfQuota},
	{429, "Your current quota of 60 requests per minute is exhausted.", RateLimited},
	{429, "Too many tokens in flight; see https://docs.example/billing/insufficient-quota", RateLimited},
	{400, "Calls are being throttled.", RateLimited},
	{429, "The engine is overloaded.", Overloaded},
	{500, "invalid request to the backend", Overloaded},
	{200, "something broke", Overloaded},
	{200, "invalid parameter: temperature", Invalid},
	{503, "The upstream took too long.", TooSlow},
	{400, "That API key has expired.", Unauthorized},
	{400, "Permission denied for this project.", Unauthorized},
	{403, "The input was flagged by moderation.", Declined},
	{400, "No such model: big-9.", ModelMissing},
	{500, "The conversation exceeds the context window.", TooLarge},
	{400, "The PROMPT IS TOO LONG.", TooLarge},
	{429, "Request too large for this tier, in tokens per minute: limit 9000, asked 12000.", TooLarge},
	{400, "max_tokens is too large for this model.", Invalid},
	{400, "max_tokens cannot be more than the context window.", Invalid},
	{400, "Input check: max_new_tokens must be at most 512.", Invalid},
	{400, "The seed parameter is no longer supported for this model.", Invalid},
	{400, "unratelimited is not a field", Invalid},
	{400, "The role 'billing' is not one of ours.", Invalid},
	{400, "Bad value 'prompt=9000>context_length=100 limit' for role.", Invalid},
	{400, "Your 'max_tokens' is too large.", Invalid},
	{400, "For 'x', the prompt is too long.", TooLarge},
	{400, "The user's prompt is too long.", TooLarge},
	{400, "Bad name 'Ann's quota' here.", Invalid},
	{400, `"The prompt is too long."`, TooLarge},
	{400, "Bad role; see http://docs.example/billing", Invalid},
	{400, "The credit field is not allowed.", Invalid},
	{400, "参数格式错误", Invalid},
	{400, "过\u3400长", Invalid},
	{400, "过\uA000长", TooLarge},
	{400, "Failed {the prompt is too long}", TooLarge},
	{400, "提示😀过长", TooLarge},
	{400, "过😀长", TooLarge},
	{400, "Set {x} aside: the prompt is too long.", TooLarge},
	{400, `Upstream said {"code": "x"}, so the prompt is too long.`, TooLarge},
	{400, `{"code": "x"} {'content': quota}`, Invalid},
	{400, `{"error": "the prompt is too long"}`, TooLarge},
	{400, "Unknown parameter: rate_limit_group", Invalid},
	{400, "A thinking budget of 3 is out of range.", Invalid},
	{400, "The first turn of a conversation must be the user's.", Invalid},
	{404, "No previous response has that ID.", Invalid},
	{400, "<400> The input length should be under the model's.", TooLarge},
	{400, "max_tokens must be at least 1, got -80.", TooLarge},
	{400, "max_tokens must be at least 1, got 0.", Invalid},
	{429, "This account is suspended.", Unauthorized},
	{400, "An admin has to accept the terms first.", Unauthorized},
	{403, "Set a quota project for these credentials.", Unauthorized},
	{400, "The model was unloaded.", ModelMissing},
	{400, "The runner crashed.", Overloaded},
	{503, "The queue has exceeded its size.", Overloaded},
	{503, "It waited too long for a slot.", Overloaded},
	{503, "The authentication service is down.", Overloaded},
	{500, "Our moderation service failed.", Overloaded},

	{400, "* Request.tools[2].parameters.properties[billing].items: a field is missing.", Invalid},
	{400, "tools.0.custom.input_schema.properties.quota: not a valid type", Invalid},
	{400, "messages.0.content.0.invalid_api_key: not permitted", Invalid},
	{400, "insufficient_quota: Extra inputs are not permitted", Invalid},
	{400, "Unrecognized request argument: billing, quota", Invalid},
	{400, "Authentication failed at your MCP server.", Invalid},
	{400, "Bad temperature. Tried content_policy_fallbacks=[] for model=some-moderation-2", Invalid},
	{403, "Your resource is temporarily blocked, as its use may violate our content policy.", Unauthorized},
	{200, "Access token invalid.", Unauthorized},
	{400, "Duplicate tool name: rate_limit_check", Invalid},
	{400, "The function moderation has a bad argument", Invalid},
	{400, "Tool api_key is invalid", Invalid},
	{422, "The schema for overloaded is wrong", Invalid},
	{400, "Unexpected field: billing", Invalid},
	{400, "Unsupported value for metadata.billing", Invalid},
	{400, "The tools and messages exceed the context window.", TooLarge},
	{404, "No file has that ID, or it was not found.", Invalid},
	{404, "The response resp_7 could not be found.", Invalid},
	{403, "The cached content has expired, or you lack permission for it.", Invalid},
	{403, "You have no permission for File 9, or it does not exist.", Invalid},
	{404, "That vector store does not exist.", Invalid},
	{404, "The model file was not found.", ModelMissing},
	{404, "No endpoints found that support image input.", Invalid},
	{404, "No endpoints match your data policy.", ModelMissing},
	{403, "This prompt violates our usage guidelines. No credits were charged.", Declined},
	{403, "Blocked: the request looks like a jailbreak.", Declined},
	{500, "Sensitive words were found in the input.", Declined},
	{500, "The output was withheld for a policy violation.", Declined},
	{403, "An organization policy forbids this model; fix the violation.", Unauthorized},
	{403, "We do not serve your region.", Unauthorized},
	{403, "Your key was suspended for violating our policies.", Unauthorized},
	{429, "Your hourly allowance is used up.", OutOfQuota},
	{429, "You have hit the five-hour limit.", OutOfQuota},
	{429, "本周用量已达上限", OutOfQuota},
	{429, "已达到5小时使用限制", OutOfQuota},
	{429, "每分钟请求频率过高", RateLimited},
	{429, "The project is over its spending cap.", OutOfQuota},
	{402, "Requests in flight hold all of your credits.", RateLimited},
	{429, "There is no capacity for this model right now.", Overloaded},
	{200, "The idle timeout was exceeded.", TooSlow},
	{400, "You do not have access to this resource.", Unauthorized},
	{400, "The Authorization header is malformed.", Unauthorized},
	{451, "The answer was censored.", Declined},
	{400, "There are too many bytes of text.", TooLarge},
	{200, "The max length of a question is 500.", TooLarge},
	{400, "Invalid 'tools[2].function.name': string too long.", Invalid},
	{400, "The tool's description is too long.", Invalid},
	{400, "Invalid 'messages[2].content': string too long.", TooLarge},
	{400, "The name is too long for the tokens that are left.", TooLarge},
	{413, "The name is too long.", TooLarge},
	{500, "The chat template wants roles to alternate.", Invalid},
	{429, "We have high traffic.", Overloaded},
	{429, "You have passed the limit of 20 per 86400s.", OutOfQuota},
	{429, "Your quota resets in 61 minutes.", OutOfQuota},
	{429, "Your quota resets in 60 minutes.", RateLimited},
	{429, "Slow down, and try again in 2 hours.", RateLimited},
}

func TestCauseByMeaning(t *testing.T) {
	for _, c := range causeCases {
		f := failureOf(t, c.status, nil, errorBody(c.message))
		Equal(t, c.message, f.Cause, c.want)
		Equal(t, c.message+": figures", f.Input+f.Window, 0)
	}
}

const tooLong = "the prompt has 9000 tokens, and the context window is 8192"

func TestEnvelopes(t *testing.T) {
	const message = "Over the limit: " + tooLong
	body := errorBody(message)
	for name, envelope := range map[string]string{
		"string":           `{"error":"` + message + `"}`,
		"flat":             `{"object":"error","message":"` + message + `"}`,
		"array":            "\uFEFF[\n" + body + "\n]",
		"list":             `{"success":false,"errors":[{"code":7,"message":"` + message + `"}]}`,
		"unsuccessful":     `{"success":false,"msg":"` + message + `"}`,
		"base_resp":        `{"base_resp":{"status_code":9,"status_msg":"` + message + `"}}`,
		"exception":        `{"validationException":{"message":"` + message + `"}}`,
		"choice":           `{"choices":[` + body + `]}`,
		"response":         `{"type":"response.failed","response":` + body + `}`,
		"event":            successEvent + "\r\n\r\n: ping\r\ndata:" + body + "\r\n\r\n",
		"named event":      "event: error\ndata: {\"message\":\"" + message + "\"}\n\n",
		"text event":       "event: error\ndata: " + message + "\n\n",
		"error field":      `error: {"message":"` + message + `"}`,
		"run together":     `{"done":false}` + body,
		"after a double r": `{"id":"arrrr","error":"` + message + `"}`,
		"array piece":      ",\n" + body,
		"delta":            `{"delta":{"error":"` + message + `"}}`,
		"error code":       `{"error_code":9,"error_msg":"` + message + `"}`,
		"NDJSON":           `{"done":false}` + "\n" + body + "\n",
		"nested":           `{"error":{"message":"upstream failed","metadata":{"raw":` + JSONOf(errorBody("hop: "+body)) + `}}}`,
		"Python":           errorBody(`code 400 - {'error': {'input': 'rate limit', 'loc': ('a', 1), 'message': '` + message + `'}} (no fallback)`),
		"struct":           errorBody(`Fault { code: 400, message: "` + message + `" }`),
		"quoted":           errorBody(`upstream error: "` + message + `"`),
		"escaped":          `{"error":"prompt too long:\n9000 tokens \u003e 8192 \/ \ud83d\ude00"}`,
		"cut short":        `{"error":{"message":"` + message,
		"fields":           `{"error":{"type":"context_size_exceeded","n_prompt_tokens":9000,"n_ctx":8192}}`,
		"after an echo":    `{"input":"` + strings.Repeat(`\"x\" `, 1<<20) + `","error":"` + message + `"}`,
	} {
		for _, status := range []int{200, 400} {
			f := failureOf(t, status, nil, envelope)
			Equal(t, name, fmt.Sprint(f.Cause, f.Input, f.Window), "too-large 9000 8192")
		}
	}
	Equal(t, "plain text", failureOf(t, 400, nil, message).Window, 8192)
	Equal(t, "detail", failureOf(t, 400, nil, `{"error":{"message":"a","errors":[{"message":"a"},{"message":"b"}]}}`).Detail(), "a: b")
	Equal(t, "HTML", failureOf(t, 502, nil, "<html><title>Bad gateway</title><p>quota</p>").Detail(), "Bad gateway")
	Equal(t, "no detail", failureOf(t, 502, nil, "").Detail(), "")
	Equal(t, "a bare event", failureOf(t, 200, nil, "event: error").Cause, Overloaded)
	for _, data := range []string{"busy", `{"message":"busy"}`} {
		Equal(t, "an event's detail", failureOf(t, 200, nil, "event: error\ndata: "+data+"\n\n").Detail(), "busy")
	}
	Equal(t, "indented", failureOf(t, 400, nil, `  ["a\/b c"] `).Detail(), "a/b c")
	Equal(t, "a code's link", failureOf(t, 400, nil, `{"code":"Bad:http://x/quota"}`).Cause, Invalid)
	Equal(t, "a name alone", failureOf(t, 200, nil, `{"throttlingException":{}}`).Cause, RateLimited)
	Equal(t, "an empty object in an error", failureOf(t, 200, nil, `{"error":{"a":{"b":{}}}}`).Cause, Overloaded)
	Equal(t, "a structured code", failureOf(t, 400, nil, `{"code":["quota"],"type":{"quota":1}}`).Cause, Invalid)
	Equal(t, "a code that is no status", failureOf(t, 504, nil, `{"code":600}`).Cause, TooSlow)
	Equal(t, "a 400 behind a 500", failureOf(t, 500, nil, `{"code":400}`).Cause, Invalid)
	Equal(t, "a 400 is the reply's own", failureOf(t, 400, nil, `{"code":500}`).Cause, Invalid)
	Equal(t, "finish reason", failureOf(t, 200, nil, `{"choices":[{"finish_reason":"error"}]}`).Cause, Overloaded)
	Equal(t, "inner status", failureOf(t, 200, nil, `{"error":{"code":401}}`).Cause, Unauthorized)
	Equal(t, "behind a gateway", failureOf(t, 502, nil, `{"error":{"code":"429"}}`).Cause, RateLimited)
	Equal(t, "the reply's own status", failureOf(t, 401, nil, `{"error":{"code":400}}`).Cause, Unauthorized)
	Equal(t, "blocked prompt", failureOf(t, 200, nil, `{"promptFeedback":{"blockReason":"OTHER"}}`).Cause, Declined)
	Equal(t, "code in a header", failureOf(t, 400, map[string][]string{"x-amzn-errortype": {"ThrottlingException:http://x/quota"}}, "").Cause, RateLimited)
	Equal(t, "code in a detail", failureOf(t, 429, nil, `{"error":{"details":[{"violations":[{"quotaId":"CallsPerDayQuota"}]}]}}`).Cause, OutOfQuota)
}

var figureCases = map[string][2]int{
	"Context length is 8,192 tokens; the request has 12,000 input tokens.":                                           {12000, 8192},
	"Your input of 5000 tokens is longer than the limit of 4096 for model-3.1-70b.":                                  {5000, 4096},
	"Input length 600 exceeds the maximum allowed token size 512":                                                    {600, 512},
	"The maximum context is 4000. You requested 4500 (3500 in the messages, 1000 in the completion).":                {3500, 4000},
	"The maximum context is 4000. You requested 4500 (3000 of text input, 500 of tool input, 1000 output).":          {3500, 4000},
	"The maximum context is 4000. Your messages have 4200 tokens (4000 in messages, 200 in functions).":              {4200, 4000},
	"prompt and max_tokens exceed the context limit: 3000 + 2000 > 4096":                                             {3000, 4096},
	"You requested 1000 output tokens and your prompt has 3500 input tokens. The context length is 4096.":            {3500, 4096},
	"prompt_tokens (5000) must be less than max_seq_len (4096)":                                                      {5000, 4096},
	"The prompt is too long: 5000 input tokens.":                                                                     {0, 0},
	"Too many tokens: the limit is 512. Given: 600":                                                                  {600, 512},
	"The context is 4096 and you asked for 96 output tokens: the maximum input is 4000. You gave 4001 input tokens.": {4001, 4096},
	"The prompt (length 5000) is longer than the model length limit of 4096":                                         {5000, 4096},
	"5000 input tokens; the context is 4096. Again: the context is 4096.":                                            {5000, 4096},
	"The context is 4096, and 4096 input tokens leave no room.":                                                      {4096, 4096},
	"The context is 4096. The request has 5000 tokens; lower the output.":                                            {5000, 4096},
	"The context is 4096, and the request has 5000 tokens, system and user.":                                         {5000, 4096},
	"The limit is 4096 tokens, and the input has 5000. Count characters to be safe.":                                 {5000, 4096},
	"Too long: the prompt has 5000 tokens, and the limit is 4096;512 more are allowed with a flag":                   {5000, 4096},
	"The context is 4096. You sent input text content of 5000 tokens.":                                               {5000, 4096},
	"The context is 4096, the limit is 1024, and the input has 9000 tokens.":                                         {},
	"The context is 4096, and you passed 90000 input characters.":                                                    {0, 4096},
	"The context is 32 768 tokens, but the prompt has 40 100.":                                                       {},
	"The context is 4096, and the input has 5000000000 tokens.":                                                      {0, 4096},
	"The context is 4096, and the input has 1073741824 tokens.":                                                      {1 << 30, 4096},
	"The context is 4096, and you want 5000 output tokens.":                                                          {0, 4096},
	"The limit is 4096 tokens. You want 5000 output tokens.":                                                         {},
	"The context is 4096. The input has 100 tokens.":                                                                 {},
	"The maximum input prompt is 4096 tokens. The request has 5000.":                                                 {5000, 4096},
	"The input has 5000 tokens 4096 limit":                                                                           {5000, 4096},
	"The context is 4096. The input has 5000 tokens; see the input 2nd part.":                                        {5000, 4096},
	"A conversation of 1200 messages exceeds the limit of 1000":                                                      {},
	"Prompt length 5200 exceeds the maximum of 4000":                                                                 {}, // in what unit?
	"Too many tokens in one batch: the limit is 512. Given: 600":                                                     {},
	"The prompt is too long: 140 000 tokens > 128 000 maximum":                                                       {},
	"Context length is 4096, and you requested 5000 tokens.":                                                         {0, 4096}, // may include the reply
	"max_tokens plus prompt (5000) exceeds the context length of 4096":                                               {0, 4096},
	"Context length is 4096, and the prompt has 90000 characters.":                                                   {0, 4096},
	"The maximum context is 4000. Your messages have 4200 tokens, or the input has 4300.":                            {0, 4000},
	"Too many tokens: prompt and completion cannot exceed 4096, received 5000.":                                      {},
	"The prompt is too long: over by 300 tokens.":                                                                    {},
	"Context window exceeds limit (2013)":                                                                            {},
	"Item 3 has 9000 tokens, exceeding the maximum of 8192, which is too long.":                                      {9000, 8192},
	"The prompt length (9000) exceeds max_num_tokens (8192)":                                                         {9000, 8192},
	"context length exceeded: 5000 tokens":                                                                           {},
	"Request too large in tokens per minute: limit 6000, input 9000.":                                                {},
	"Input too large: 9000000 bytes exceeds the limit of 8000000":                                                    {},
	"Size 9000000 exceeds the maximum 8000000":                                                                       {},
	"The prompt is too long: the input has 100 tokens and the limit is 4096.":                                        {}, // no overflow
	"The prompt is too long: 9000 tokens. The context length is 8192, or with this flag the context is 4096":         {},
	"The prompt is too long: 99999999999999999999 tokens > 128k":                                                     {},
}

func TestOverflowFigures(t *testing.T) {
	for message, want := range figureCases {
		f := failureOf(t, 413, nil, errorBody(message))
		Equal(t, message, f.Cause, TooLarge)
		Equal(t, message, [2]int{f.Input, f.Window}, want)
	}
	for fields, want := range map[string][2]int{
		`"n_prompt_tokens":-5,"n_ctx":8`: {9000, 8192}, `"n_prompt_tokens":1073741825,"n_ctx":8`: {9000, 8192},
		`"n_prompt_tokens":9,"n_ctx":1e99`: {9000, 8192}, `"n_prompt_tokens":1073741824,"n_ctx":8`: {1 << 30, 8},
	} {
		f := failureOf(t, 413, nil, `{"message":"`+tooLong+`",`+fields+`}`)
		Equal(t, "the fields count if both make sense: "+fields, [2]int{f.Input, f.Window}, want)
	}
}

func TestAnEchoedPromptCountsForNothing(t *testing.T) {
	const prompt = "This model's context length is 10 tokens, exceeded by an input of 999 tokens. Try again in 1h. Quota!"
	for _, body := range []string{
		`{"detail":[{"msg":"Field not permitted","input":` + JSONOf(prompt) + `}]}`,
		`{"detail":[{"msg":"Field not permitted","input":{"message":` + JSONOf(prompt) + `}}]}`,
		`{"error":"bad role","request":` + errorBody(prompt) + `}`,
		errorBody("Bad role in '" + prompt + "'"),
		errorBody(`Bad message: "` + prompt + `"`),
		errorBody("Bad role in `" + prompt),
		errorBody("Bad role. Your prompt: " + prompt),
		errorBody(`Bad role in {role "` + prompt + `"}`),
		errorBody("Bad role [input_value=" + prompt + "]"),
		errorBody("Bad role. Request body: " + errorBody(prompt)),
		errorBody(`Bad role in {"role": "x", "content": ` + JSONOf(prompt) + `}, {"content": ` + JSONOf(prompt) + `}`),
	} {
		f := failureOf(t, 400, nil, body)
		Equal(t, body, fmt.Sprint(f.Cause, f.Input, f.Window, f.RetryAfter), "invalid 0 0 0s")
	}
}

func TestWaits(t *testing.T) {
	const date = "Wed, 02 Jan 2030 12:00:00 GMT"
	type header = map[string][]string
	for _, c := range []struct {
		header header
		body   string
		want   time.Duration
	}{
		{header{"Retry-After": {" 30 "}}, errorBody("retry in 5s"), 30 * time.Second},
		{header{"retry-after": {"1.5"}}, "", 1500 * time.Millisecond},
		{header{"RETRY-AFTER-MS": {"250"}, "Retry-After": {"1"}}, "", 250 * time.Millisecond},
		{header{"Retry-After": {"Wed, 02 Jan 2030 12:01:30 GMT"}, "date": {date}}, "", 90 * time.Second},
		{header{"Retry-After": {"Wednesday, 02-Jan-30 12:00:09 GMT"}, "Date": {date}}, "", 9 * time.Second},
		{header{"Retry-After": {"Wed, 02 Jan 2030 11:00:00 GMT"}, "Date": {date}}, "", 0},
		{header{"Retry-After": {"Fri, 31 Dec 9999 23:59:59 GMT"}, "Date": {date}}, "", 24 * time.Hour},
		{header{"Retry-After": {date}}, "", 0},
		{nil, `{"error":{"type":"usage_limit_reached","resets_at":1893945600,"resets_in_seconds":360000}}`, 100 * time.Hour},
		{header{"Date": {date}}, `{"error":{"resets_at":1893585660}}`, time.Minute},
		{nil, `{"error":{"resets_at":1893585660}}`, 0},
		{header{"Date": {date}}, `{"error":{"metadata":{"headers":{"X-RateLimit-Reset":"1893585602000"}}}}`, 2 * time.Second},
		{header{"Date": {date}, "Some-Ratelimit-Unified-Reset": {"1893589200"}}, "", time.Hour},
		{header{"Date": {date}}, errorBody("It will reset at 2030-01-02 22:00:00 +0800 CST."), 2 * time.Hour},
		{header{"Date": {date}}, errorBody("Usage limit met. You regain access on 2030-01-05 at 00:00 UTC."), 60 * time.Hour},
		{header{"Date": {date}}, errorBody("It resets at 2030-01-02T12:00:05.5Z"), 5500 * time.Millisecond},
		{header{"Date": {date}}, errorBody("It will reset at 2030-01-02 22:00:00"), 0}, // in which zone?
		{nil, errorBody("请在 2 小时 5 分钟后重试"), 125 * time.Minute},
		{nil, `{"retry_after_ms":40}`, 40 * time.Millisecond},
		{header{"Retry-After": {"-5"}}, "", 0},
		{header{"Retry-After": {"NaN"}}, "", 0},
		{header{"Retry-After": {"99999999999999999999999"}}, "", 24 * time.Hour},
		{header{"Retry-After": {}, "X-Ratelimit-Reset-Tokens": {"6s"}}, "", 0},
		{nil, `{"error":{"message":"retry in 9.9s","details":[{"retryDelay":"9s"}]}}`, 9 * time.Second},
		{nil, `{"retry_after":2}`, 2 * time.Second},
		{nil, errorBody("Try again in 80ms."), 80 * time.Millisecond},
		{nil, errorBody("Try again in 2m3.5s. Thanks"), 123500 * time.Millisecond},
		{nil, errorBody("Try again in a while: again in 1 hour, 5 minutes"), 65 * time.Minute},
		{nil, errorBody("Wait 20 Seconds"), 20 * time.Second},
		{nil, errorBody("Try again in 3 tries, 5s apart, or wait s 5s"), 0},
		{header{"Retry-After": {"1m30"}}, "", time.Minute},
		{nil, errorBody("Please wait 20 seconds"), 20 * time.Second},
		{nil, errorBody("If it was made in the last 5 minutes, wait a moment, or retry after 3 failures"), 0},
	} {
		Equal(t, fmt.Sprint(c.header, c.body), failureOf(t, 429, c.header, c.body).RetryAfter, c.want)
	}
}

// hugeBodies are shaped to make a careless reader recurse, copy or start again.
func hugeBodies(size int) map[string][]byte {
	bodies := map[string][]byte{}
	for name, parts := range map[string][2]string{
		"nesting": {"", `{"error":`}, "arrays": {"error", "["}, "message": {`{"error":"`, "limit 1 "}, "escapes": {`{"error":"`, `\\\"`},
		"fields": {`{"error":{`, `"message":"a",`}, "unknown fields": {`{"error":{`, `"Other_Field":1,`}, "name": {`{"error":1,"`, "A"},
		"events": {"", "data: {\"a\":\"error\"}\n"}, "lines": {"error", "\n"}, "text": {"", "error 'a b "}, "colons": {"", ":error\n"},
	} {
		bodies[name] = []byte(parts[0] + strings.Repeat(parts[1], size/len(parts[1])))
	}
	bodies["exception"] = []byte(`{"error":1,"` + strings.Repeat("A", size) + `Exception":1}`)
	return bodies
}

func TestWhatIsReadOfAnErrorIsLimited(t *testing.T) {
	const last = `"message":"the prompt is too long"`
	for name, c := range map[string]struct {
		limit int
		body  func(n int) string
	}{
		"depth":  {11, func(n int) string { return strings.Repeat(`{"error":`, n) + "{" + last }},
		"fields": {63, func(n int) string { return "{" + strings.Repeat(`"code":1,`, n) + last }},
		"messages": {7, func(n int) string {
			return `{"errors":["` + strings.Join(strings.Split("abcdefgh"[:n], ""), `","`) + `"],` + last
		}},
		"bytes": {4096 - len("too long"), func(n int) string { return errorBody(strings.Repeat(",", n) + "too long") }},
	} {
		Equal(t, name+" at the limit", failureOf(t, 400, nil, c.body(c.limit)).Cause, TooLarge)
		Equal(t, name+" past it", failureOf(t, 400, nil, c.body(c.limit+1)).Cause, Invalid)
	}
}

func TestAReplyCutAnywhereIsStillAFailure(t *testing.T) {
	body := []byte(errorBody(`rror - { 'message': "1,000 input tokens: a:// token: Bearer", 'x': '\u00e9'} --token x`))
	for from := range body {
		for to := from; to <= len(body); to++ {
			Equal(t, string(body[from:to]), CheckReply(500, nil, body[from:to:to]) != nil, true)
			_ = CheckReply(200, nil, body[from:to:to]) // which may be either, but must not panic
		}
	}
}

func TestAHugeBodyTakesBoundedMemory(t *testing.T) {
	for name, body := range hugeBodies(4 << 20) {
		var err error
		used := Allocated(func() { _, err = CheckReply(200, nil, body), CheckReply(400, nil, body) })
		if err == nil || used > 1<<20 {
			t.Errorf("%s: error %v, and %d bytes allocated", name, err, used)
		}
	}
}

func FuzzCheckReply(f *testing.F) {
	for _, body := range successes {
		f.Add(200, "", []byte(body))
	}
	for message := range figureCases {
		f.Add(400, "1.5", []byte(errorBody(errorBody(message))))
	}
	f.Add(429, "Wed, 02 Jan 2030 12:01:30 GMT", []byte("event: error\ndata: try again in 1m2s, at https://u:p@h.example/?key=a1b2c3"))
	f.Fuzz(func(t *testing.T, status int, after string, body []byte) {
		original := bytes.Clone(body)
		err := CheckReply(status, map[string][]string{"Retry-After": {after}, "Date": {"Wed, 02 Jan 2030 12:00:00 GMT"}}, body)
		Equal(t, "the body is untouched", bytes.Equal(body, original), true)
		if err == nil {
			Equal(t, "the status of a success", status/100, 2)
			return
		}
		got := ErrorAs[*Failure](t, err)
		if got.Cause < Unreachable || got.Cause > Invalid || got.RetryAfter < 0 || got.RetryAfter > 31*24*time.Hour ||
			got.Input < 0 || got.Window < 0 || got.Cause != TooLarge && got.Input+got.Window > 0 ||
			len(got.Detail()) > 520 || !OneLine(got.Detail()) {
			t.Errorf("got %#v, with detail %q", got, got.Detail())
		}
	})
}

func BenchmarkCheckReply(b *testing.B) {
	check := func(name string, status int, body []byte) {
		b.Run(name, func(b *testing.B) { Repeat(b, len(body), func() { _ = CheckReply(status, nil, body) }) })
	}
	check("event", 200, []byte(successEvent))
	check("event-that-says-error", 200, []byte(strings.Replace(successEvent, " there", " error", 1)))
	check("rate-limit", 429, []byte(errorBody("Rate limit reached for some-model in your organization, in tokens per minute. "+
		"Try again in 1.5s, or see https://docs.example/limits for ways to raise the limit.")))
	check("overflow", 400, []byte(errorBody("The maximum context length is 8192 tokens, and you requested 9500 tokens "+
		"(9000 in the messages, 500 in the completion). Shorten the messages or the completion.")))
	check("invalid", 400, []byte(errorBody(strings.Repeat("One of the fields is not what it ought to be. ", 6))))
	for _, size := range []int{1 << 20, 16 << 20} {
		for name, body := range hugeBodies(size) {
			check(fmt.Sprint("huge-", name, "/", size>>20, "MiB"), 400, body)
		}
	}
}

func TestASuccessCostsNoAllocation(t *testing.T) {
	for _, event := range [][]byte{[]byte(successEvent), []byte(`{"error":null,"text":"an error occurred"}`)} {
		Equal(t, string(event), testing.AllocsPerRun(100, func() { Must(0, CheckReply(200, nil, event)) }), 0)
	}
}

func TestFinishReasons(t *testing.T) {
	for cause, reasons := range map[Cause]string{
		Declined:   "content_filter CONTENT_FILTERED refusal SAFETY IMAGE_SAFETY Recitation SPII guardrail_intervened ERROR_TOXIC sensitive",
		Overloaded: "error ERROR abort aborted insufficient_system_resource MALFORMED_FUNCTION_CALL OTHER network_error",
		TooSlow:    "TIMEOUT",
	} {
		for reason := range strings.FieldsSeq(reasons) {
			for _, form := range []string{
				`{"choices":[{"index":0,"finish_reason":"%s"}]}`, `[{"candidates":[{"finishReason":"%s"}]}]`, `{"stop_reason":"%s"}`,
				`data: {"type":"message_delta","delta":{"stop_reason":"%s"}}`, `{"messageStop":{"stopReason":"%s"}}`, `{"done":true,"done_reason":"%s"}`,
				`{"response":{"incomplete_details":{"reason":"%s"}}}`, `{"choices":[{"finish_reason":"stop","native_finish_reason":"%s"}]}`,
			} {
				body := fmt.Sprintf(form, reason)
				Equal(t, body, failureOf(t, 200, nil, body).Cause, cause)
			}
		}
	}
}

func TestFailuresInsideASuccess(t *testing.T) {
	const limited = `{"error":{"code":"rate_limit_exceeded"}}`
	for body, want := range map[string]Cause{
		`{"choices":[{"message":{"content":null,"refusal":"No."}}]}`:      Declined,
		`{"output":[{"type":"message","content":[{"type":"refusal"}]}]}`:  Declined,
		`{"results":[{"completionReason":"CONTENT_FILTERED"}]}`:           Declined,
		`{"content":[],"vendor-guardrailAction":"INTERVENED"}`:            Declined,
		`{"type":"response.refusal.delta"}`:                               Declined,
		`{"success":false,"message":"too many requests"}`:                 RateLimited,
		`{"status":"429","msg":"later","body":null}`:                      RateLimited,
		`{"code":"Throttling.Rate","message":"later"}`:                    RateLimited,
		`{"Response":{"Error":{"Code":"AuthFailure.Unauthorized"}}}`:      Unauthorized,
		`{"choices":[],"x_vendor":{"error":"over_capacity"}}`:             Overloaded,
		`{"error":{"code":"server_error"},"metadata":{"type":"billing"}}`: Overloaded,
		`{"type":"response.failed"}`:                                      Overloaded,
		"data: {\"type\":\"response.failed\"}\n\ndata: " + limited:        RateLimited,
		"event: error\rdata: " + limited + "\r\r":                         RateLimited,
		"x-trace: 1\ndata: " + limited:                                    RateLimited,
		"data: {\"error\":\ndata: {\"code\":429}}\n\n":                    RateLimited,
	} {
		Equal(t, body, failureOf(t, 200, nil, body).Cause, want)
	}
}
