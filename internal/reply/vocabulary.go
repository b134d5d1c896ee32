package reply

import (
	"slices"
	"strings"
	"time"
)

// The words of the wire, as data. Nothing here belongs to one provider.

// errorSigns are fragments, of which a success holds one if it reports an error.
// Each is split before its rarest letter, which is what is searched for.
var errorSigns = []struct{ lead, rest string }{{"e", "rror"}, {"block", "Reason"}, {"ms", `g"`}, {"E", "xception"}}

// errorTypes are the types of a document that reports an error, and noError is
// what an error's field may hold in a success.
var (
	errorTypes = []string{"error", "response.failed"}
	noError    = []string{"", "null", "false", "0", "ok", "success", "BLOCK_REASON_UNSPECIFIED"}
)

// What the fields of an error hold.
type fieldKind uint8

const (
	speaks fieldKind = iota + 1 // a message, or more fields
	names                       // a code, or an HTTP status
	countsInput
	countsWindow
	asksToWait
	blocks // the reason for a content block
)

// errorFields are the only fields that are read. They are written in lower case
// without underscores, and the empty name is an element of an array.
var errorFields = index(map[fieldKind]string{
	speaks: `error errors innererror message msg errormessage errormsg statusmsg detail details title
		metadata raw violations response choices delta baseresp promptfeedback`,
	names:        `code type status reason errortype errorcode statuscode httpcode httpstatuscode quotaid`,
	countsInput:  `nprompttokens`,
	countsWindow: `nctx`,
	asksToWait:   `retrydelay retryafter retryafterseconds`,
	blocks:       `blockreason`,
}, map[string]fieldKind{"": speaks})

const (
	tooMuch = `exceed*, too long, too large, too big, too many, longer than, larger than, greater than, more than,
		overflow*, must be, must have, should be, cannot, reduce, maximum, max, limit*, not enough, fit`
	outputLimit = `max tokens, max new tokens, max completion tokens, max output tokens, maximum tokens, output tokens,
		completion tokens, maximum output, max gen len, num predict`
	aLimit       = `limit*, quota*, too many, exceed*, exhausted, allocation, allowance`
	serviceFault = `service failed, service is, service unavailable, service error`
	notThePrompt = `queue, waited`
)

// causeRules are tried in order. What a reply says outranks its status, except
// where a status has only one meaning.
var causeRules = []causeRule{
	onStatus(OutOfQuota, 402),
	onStatus(TooLarge, 413),
	onStatus(TooSlow, 408, 504, 524),
	onWords(TooLarge, "request too large, request entity too large, payload too large, body too large, tokens per request"),
	onWords(OutOfQuota, "per day, daily, tpd, rpd, per month, monthly, a month, calls month, weekly, per week, 每日, 今日, 当日", aLimit+", 上限, 限额"),
	onWords(RateLimited, "per min*, per second, per hour, rpm, tpm, qps, concurren*, 并发, 频率", aLimit+", reached, 过高, 上限"),
	onWords(OutOfQuota, `insufficient quota, insufficient balance, insufficient credit*, insufficient fund*,
		insufficient user quota, credit balance, current quota, usage limit*, spend limit, spending limit, budget exceeded,
		billing hard limit, billing not active, billing disabled, requires billing, enable billing, billing cycle,
		key limit exceeded, payment required, arrear*, overdue, 余额不足, 欠费, 额度`),
	onWords(OutOfQuota, "credit, credits, balance, funds, budget", "out of, no, used all, exhausted, depleted, low, enough, purchase, exceeded, recharge").
		unless("thinking, reasoning"),
	onStatus(Unauthorized, 401),
	onWords(Unauthorized, "account, organization, access, project", "terminated, suspended, deactivated, been restricted, must be verified"),
	onWords(Overloaded, "overload*, context size has been exceeded, kv cache is full, out of memory, model not ready"),
	onStatus(RateLimited, 429),
	onWords(Invalid, `unrecognized request, unknown parameter, unknown field, invalid schema, tool name*, tool use failed,
		invalid function, item with id, previous response, access the file, guardrail identifier`),
	onWords(RateLimited, "rate limit*, ratelimit*, throttl*, too many requests, resource exhausted"),
	onWords(OutOfQuota, "quota, billing").unless("quota project"),
	onWords(TooSlow, "timed out, took too long, deadline exceeded, timeout error, gateway timeout, request timeout, model timeout"),
	onWords(Unauthorized, "api key, apikey, access token, auth token, security token, bearer token, credential*",
		"invalid api, invalid x api, key invalid, is invalid, not valid, incorrect, wrong, expired, missing, revoked, leaked, disabled, not found"),
	onWords(Unauthorized, "authentication*, unauthenticated, unauthorized, login fail*, token expired").unless(serviceFault),
	onWords(Declined, `content filter*, content polic*, content management, usage polic*, responsible ai, moderation, flagged,
		safety system, safety filter*, safety reasons, prohibited content, inappropriate content, sensitive content, new sensitive, content exists risk,
		high risk, data inspection, guardrail*, usage guidelines, nsfw, 敏感, 不安全, 违规`).unless(serviceFault),
	onWords(TooLarge, outputLimit, "must be at least 1 got").unless("got 0"), // the server worked it out from the prompt
	onWords(Invalid, outputLimit).unless("prompt*, input*, messages, context length exceeded"),
	onWords(TooLarge, "context length, context window, context size, context limit, n ctx, model len*, seq len*, sequence length, 上下文", tooMuch+", 超*"),
	onWords(TooLarge, `prompt token*, prompt length, input token*, inputs tokens, input length, prompt is, prompt too, input is,
		input too, in the prompt, prompt and, prompt contains, messages have, conversation is, conversation length, total tokens, total number of tokens`,
		"exceed*, too long, too large, too many, longer than, larger than, less than, must be, should be, up to, maximum, limit"),
	onWords(Invalid, outputLimit),
	onWords(TooLarge, `too many tokens, too long, too large, token limit, tokens limit, reduce the length, expected max length,
		allowed tokens, 超长, 过长`).unless(notThePrompt),
	onWords(TooLarge, "token*, length, size, bytes", "exceed*, must have less").unless(notThePrompt),
	onWords(ModelMissing, "model*, deployment*, endpoint*, engine, 模型",
		`not found, not exist, doesn t exist, no such, unknown model, invalid model, not a valid model, model identifier is invalid,
		not loaded, no models, not running, not deployed, no endpoints, decommissioned, deprecated model, has been deprecated, retired,
		no longer available, model is no longer, end of its life, unsupported model, model not supported, model is not supported, model not available, non serverless,
		unloaded, no healthy, paused, not servable, on demand throughput, choose different model, 不存在`),
	onWords(ModelMissing, "no route for"),
	onWords(Overloaded, "crashed, failed to load model, no connected, temporarily unavailable"),
	onStatus(ModelMissing, 404, 405, 410),
	onStatus(Unauthorized, 403, 407, 451),
	onWords(Unauthorized, "permission denied, permission error, access denied, location is not supported, has been disabled"),
	onWords(Unauthorized, "only authorized for, accept the terms, terms acceptance, operation not allowed"),
	onStatus(Overloaded, 409, 423, 424, 425, 498, 499),
	onStatus(Unreachable, 0, 301, 302, 303, 307, 308),
	onStatus(Overloaded, 500, 502, 503, 529),
	onWords(Invalid, "invalid request*, invalid argument, invalid param*, bad request, validation*"),
}

// echoCues come just before a copy of the request, and upstreamCues just before
// a quotation of another server's error.
var (
	echoCues = []string{
		"input value", "request body", "body was", "received messages", "prompt was", "input was", "you sent",
		"you said", "your prompt", "your input", "your message", "original request", "payload", "near",
	}
	upstreamCues = []string{"error", "errors", "exception", "error message", "reason", "returned"}
)

// waitCues come just before a wait.
var waitCues = []string{"again in", "again after", "retry in", "retry after", "reset in", "resets in", "reset after", "available in", "wait for", "wait"}

var waitUnits = index(map[time.Duration]string{
	time.Millisecond: "ms millisecond milliseconds",
	time.Second:      "s sec secs second seconds",
	time.Minute:      "m min mins minute minutes",
	time.Hour:        "h hr hrs hour hours",
	24 * time.Hour:   "d day days",
}, map[string]time.Duration{})

// tokenSigns show that an error counts in tokens.
var tokenSigns = phrasesOf("token*, context, model len*")

// termOf gives the term for each word that bears on a number. A filler is
// passed over, and any other word parts a number from the terms beyond it.
var termOf = index(map[string]string{
	"input":   "input inputs prompt prompts message messages content conversation keep n_keep",
	"tools":   "function functions tool tools image",
	"output":  "output completion prediction generation max_tokens max_new_tokens max_completion_tokens max_output_tokens",
	"context": "context window ctx n_ctx max_model_len max_seq_len",
	"limit":   "limit max maximum allowed supports supported up most",
	"under":   "less below under <",
	"over":    "exceed exceeds exceeded exceeding longer larger greater more >",
	"request": "request given received got current passed sent provided",
	"total":   "total requested",
	"unit":    "characters character chars bytes byte kb mb kib mib images items pages words string per tpm",
	"batch":   "batch",
	"vague":   "by -",
	"text":    "text",
	"in":      "in from for",
	"+":       "+ and plus including",
	"(":       "( [ : =",
	"filler": `the a an this that your you our its s model models is are was be been has have had contains contain of to than or
		equal least first only just about approximately currently must should can cannot not token tokens length len size count number
		sequence too long large available configured resulted with at n which ) ` + "`",
}, map[string]string{})

// clues are tried in order, for each number.
var clues = slices.Concat(
	cluesFor(unrelated, "# unit", "vague #", "in # input", "# over number vague", "unit #", "unit limit #"),
	cluesFor(ofInput, "# + number over"),
	cluesFor(ofOutput, "number + # over", "# in output", "# output", "output #"),
	cluesFor(ofPart, "# in input", "# in tools", "# tools input", "# text input"),
	cluesFor(ofInput, "number output + input #"),
	cluesFor(unrelated, "output + input #", "total # over"),
	cluesFor(ofInput, "input # over", "input # under"),
	cluesFor(ofRequest, "# over"),
	cluesFor(unrelated, "context over #", "limit over #"),
	cluesFor(ofWindow, "context #", "context limit #", "# limit context", "# context"),
	cluesFor(ofLimit, "limit #", "limit input #", "over #", "under #", "# limit"),
	cluesFor(ofInput, "# input", "input #", "input in #", "text #"),
	cluesFor(ofRequest, "request #"),
)

// index adds each of the words in a table's values to words, under its key.
func index[T comparable](table map[T]string, words map[string]T) map[string]T {
	for key, list := range table {
		for word := range strings.FieldsSeq(list) {
			words[word] = key
		}
	}
	return words
}
