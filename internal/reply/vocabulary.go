package reply

import (
	"slices"
	"strings"
	"time"
)

// The words of the wire, as data. Nothing here belongs to one provider.

// noError is what an error's field may hold in a success.
var noError = []string{"", "null", "false", "0", "ok", "success", "none"}

// typedEvents begin the types of events whose streams have a final one.
var typedEvents = []string{"response.", "message_", "content_block_", "message-", "content-"}

// lineTypes end the content types of NDJSON.
var lineTypes = []string{"ndjson", "jsonl", "jsonlines", "json-lines", "ldjson", "stream+json"}

// openings are how each format begins, without spaces, and with tags in lower case.
var openings = index(map[format]string{
	events: "data: event: id: retry: :keep :ping :ok :heart",
	value:  `{" {} [{`,
	page:   "<!doctype <!-- <html <head <body <meta <script <title",
}, map[string]format{})

// usageFields are the figures of every dialect's usage.
var usageFields = index(map[counter]string{
	nested:      "prompt_tokens_details input_tokens_details billed_units",
	prompt:      "prompt_tokens promptTokenCount prompt_eval_count",
	input:       "input_tokens inputTokens",
	readApart:   "cache_read_input_tokens cacheReadInputTokens",
	writeApart:  "cache_creation_input_tokens cacheWriteInputTokens",
	readWithin:  "cached_tokens prompt_cache_hit_tokens cachedContentTokenCount prompt_eval_cached_count",
	writeWithin: "cache_write_tokens",
	toolInput:   "toolUsePromptTokenCount",
	output:      "completion_tokens output_tokens outputTokens candidatesTokenCount eval_count",
	thoughts:    "thoughtsTokenCount",
	total:       "total_tokens totalTokens totalTokenCount",
}, map[string]counter{})

// stopRules give the finish reasons that are no good end. A stop for length is one.
var stopRules = []causeRule{
	onWords(Declined, `filter*, safety, unsafe, recitation, prohibited, blocklist, blocked, spii, guardrail*, refus*, toxic, sensitive,
		moderat*, policy, armor, jailbreak, censor*, language`),
	onWords(TooSlow, "timeout, timed out"),
	onWords(Invalid, "missing thought signature"),
	onWords(Overloaded, "error, failed, abort*, malformed, insufficient, unexpected, overload*, other, no image, too many tool").unless("error limit"),
}

// What the fields of an error hold.
type fieldKind uint8

const (
	wraps     fieldKind = iota + 1 // more fields
	speaks                         // a message, or an error's fields
	annotates                      // more fields, which are the provider's only inside an error
	names                          // a code, or an HTTP status
	countsInput
	countsWindow
	asksToWait
	asksToWaitMs
	resets // a span or an instant
	blocks // the reason for a content block
)

// errorFields are the only fields that are read. They are written in lower case
// without underscores, and the empty name is an element of an array.
var errorFields = index(map[fieldKind]string{
	speaks: `lasterror error errors innererror message msg errormessage errormsg statusmsg detail details title
		raw violations baseresp`,
	wraps:        `response choices delta promptfeedback`,
	annotates:    `metadata headers`,
	names:        `code type status reason errortype errorcode statuscode httpcode httpstatuscode quotaid`,
	countsInput:  `nprompttokens`,
	countsWindow: `nctx`,
	asksToWait:   `retrydelay retryafter retryafterseconds`,
	asksToWaitMs: `retryafterms`,
	resets: `resetsinseconds resetinseconds resetseconds resetafterseconds resetsin resetin resetafter resettime resetsat resetat
		quotaresetdelay quotaresettimestamp xratelimitreset`,
	blocks: `blockreason`,
}, map[string]fieldKind{"": wraps})

const (
	tooMuch = `exceed*, too long, too large, too big, too many, longer than, larger than, greater than, more than,
		overflow*, must be, must have, should be, cannot, reduce, maximum, max, limit*, not enough, fit`
	outputLimit = `max tokens, max new tokens, max completion tokens, max output tokens, maximum tokens, output tokens,
		completion tokens, maximum output, max gen len, num predict`
	aLimit      = `limit*, quota*, too many, exceed*, exhausted, allocation, allowance`
	aDay        = `per day, by day, daily, tpd, rpd, per 86400*, per 24*`
	usageWindow = `weekly, per week, a week, hourly, hour usage, hour limit, hour quota, hour window, hour rolling, 5 hour, five hour, 7 day,
		seven day, session limit, 每日, 今日, 当日, 每天, 每周, 本周, 每月, 本月, 小时, 用量上限, 使用上限`
	notFound     = `not found, not exist, doesn t exist, no such, expired, not be found, not find, unable to find, permission, no longer, deleted`
	serviceFault = `service failed, service is, service unavailable, service error`
	notThePrompt = `queue, waited`
)

// causeRules are tried in order. What a reply says outranks its status, except
// where a status has only one meaning.
var causeRules = []causeRule{
	onWords(Invalid, `extra inputs, extra fields, unrecognized request, unrecognized key*, unknown parameter, unknown field, unknown name,
		unsupported param*, support parameters, invalid value for, field required, tool call id*, tool use id*, mcp server`).only(400, 422),
	onWords(RateLimited, "in flight", "request*, budget"),
	onStatus(OutOfQuota, 402),
	onStatus(TooLarge, 413),
	onStatus(TooSlow, 408, 504, 524),
	onWords(TooLarge, "request too large, request entity too large, payload too large, body too large, tokens per request"),
	onWords(OutOfQuota, aDay+", per month, monthly, a month, calls month, "+usageWindow, aLimit+", usage, 上限, 限额, 限制, 配额, 用尽, 用完").
		unless("per min*, per second"),
	onWords(OutOfQuota, aDay, aLimit),
	onWords(RateLimited, "throttling").unless("free, daily").only(429),
	onWords(RateLimited, "per min*, per second, per hour, rpm, tpm, qps, concurren*, 并发, 频率", aLimit+", reached, 过高, 上限"),
	onWords(OutOfQuota, `insufficient quota, insufficient balance, insufficient credit*, insufficient fund*,
		insufficient user quota, credit balance, current quota, usage limit*, spend limit, spending limit, budget exceeded,
		billing hard limit, billing not active, billing disabled, requires billing, enable billing, billing cycle,
		key limit exceeded, payment required, arrear*, overdue, spending cap, spend cap, spend alert, extra usage, usage quota, usage cap,
		plan limit*, payment method, subscription has expired, plan has expired, trial has expired, free tier of the model, no resource package,
		余额不足, 欠费, 额度, 充值, 套餐已到期`),
	onWords(OutOfQuota, "credit, credits, balance, funds, budget", "out of, no, used all, exhausted, depleted, low, enough, purchase, exceeded, recharge").
		unless("thinking, reasoning, were charged, was charged, not charged, not be charged, deducted, not billed"),
	onStatus(Unauthorized, 401),
	onWords(Unauthorized, "account, organization, access, project, key, user", "terminated, suspended, deactivated, banned, been restricted, must be verified"),
	onWords(Unauthorized, "your resource, your account, your organization, your subscription", "been blocked, temporarily blocked, been disabled"),
	onWords(Unauthorized, `organization policy, org policy, control policy, based policy, explicit deny, unsupported country,
		your region, your country, your location, ip address, ip not`).unless("rate limit*, too many"),
	onWords(Overloaded, "overload*, context size has been exceeded, kv cache is full, out of memory, model not ready, "+
		"no capacity, over capacity, at capacity, capacity exhausted, capacity exceeded, high demand, high traffic, high load, heavy load, heavy traffic, during generation, 负载已饱和, 繁忙, 过载, 访问量过大").
		unless("service tier capacity, provisioned capacity"),
	onStatus(RateLimited, 429),
	onWords(Invalid, `unrecognized request, unknown parameter, unknown field, invalid schema, tool name*, tool use failed,
		invalid function, item with id, previous response, access the file, guardrail identifier, endpoints found that support,
		endpoints found that can handle`),
	onWords(Invalid, "file, files, response, cache, cached content, cachedcontent, vector store, thread, assistant, container, conversation, batch, upload, image, url",
		notFound+", no file, no thread, no assistant").unless("model*, deployment*, api key, requested url, invalid url, upstream response").only(200, 400, 403, 404, 410),
	onWords(ModelMissing, "no endpoints, no allowed providers, no available channel, 无可用渠道"),
	onWords(RateLimited, "rate limit*, ratelimit*, throttl*, too many requests, resource exhausted"),
	onWords(OutOfQuota, "quota, billing").unless("quota project"),
	onWords(TooSlow, "timed out, took too long, deadline exceeded, timeout error, idle timeout, timeout exceeded, read timeout, 超时, gateway timeout, request timeout, model timeout"),
	onWords(Unauthorized, "api key, apikey, access token, auth token, security token, bearer token, credential*, authorization header",
		"invalid api, invalid x api, key invalid, token invalid, not be validated, is invalid, not valid, incorrect, wrong, expired, missing, revoked, leaked, disabled, not found, malformed, badly formatted"),
	onWords(Unauthorized, "authentication*, unauthenticated, unauthorized, auth failure, login fail*, token expired").unless(serviceFault),
	onWords(Declined, `content filter*, content polic*, content management, usage polic*, responsible ai, moderation, flagged,
		safety system, safety filter*, safety reasons, prohibited content, inappropriate content, sensitive content, new sensitive, content exists risk,
		high risk, data inspection, guardrail*, usage guidelines, nsfw, policy violation, sensitive word*, sensitive information,
		content detected, content safety, content security, content blocked, prompt blocked, prompt injection, jailbreak, refusal, misalignment,
		harmful, censor*, unsafe content, cyber policy, bio policy, safety polic*, safety check*, safety violation, 敏感, 不安全, 违规, 内容审核, 不合规`).
		unless(serviceFault + ", filter error, filtering system is down"),
	onWords(Declined, "violat*", "policy, policies, guidelines, terms of, safety"),
	onWords(TooLarge, outputLimit, "must be at least 1 got").unless("got 0"), // the server worked it out from the prompt
	onWords(TooLarge, "tokens in request, tokens in the request, request tokens", tooMuch),
	onWords(Invalid, outputLimit).unless("prompt*, input*, messages, context length exceeded"),
	onWords(TooLarge, "context length, context window, context size, context limit, n ctx, model len*, seq len*, sequence length, 上下文", tooMuch+", 超*"),
	onWords(TooLarge, `prompt token*, prompt length, input token*, inputs tokens, input length, prompt is, prompt too, input is,
		input too, in the prompt, prompt and, prompt contains, messages have, conversation is, conversation length, total tokens, total number of tokens`,
		"exceed*, too long, too large, too many, longer than, larger than, less than, must be, should be, up to, maximum, limit"),
	onWords(Invalid, outputLimit),
	onWords(TooLarge, `too many tokens, too long, too large, token limit, tokens limit, reduce the length, expected max length,
		allowed tokens, 超长, 过长`).unless(notThePrompt),
	onWords(TooLarge, "token*, length, size, bytes", "exceed*, must have less").unless(notThePrompt),
	onWords(TooLarge, "too many, max length, maximum length", "bytes, characters, question, prompt, input, query, text").unless(notThePrompt),
	onWords(ModelMissing, "model*, deployment*, endpoint*, engine, 模型",
		`not found, not exist, doesn t exist, no such, unknown model, invalid model, not a valid model, model identifier is invalid,
		not loaded, no models, not running, not deployed, no endpoints, decommissioned, deprecated model, has been deprecated, retired,
		no longer available, model is no longer, end of its life, unsupported model, not support model, model not supported, model is not supported, model not available, non serverless,
		unloaded, no healthy, paused, not servable, on demand throughput, choose different model, 不存在`),
	onWords(ModelMissing, "no route for"),
	onWords(Invalid, "param requires, parameter requires, jinja, chat template, unsupported param*"), // which local servers send as a 500
	onWords(Overloaded, "crashed, failed to load model, no connected, temporarily unavailable"),
	onStatus(ModelMissing, 404, 405, 410),
	onStatus(Unauthorized, 403, 407, 451),
	onWords(Unauthorized, "permission denied, permission error, not authorized, not have permission, not have access, access denied, location is not supported, has been disabled"),
	onWords(Unauthorized, "only authorized for, accept the terms, terms acceptance, operation not allowed"),
	onStatus(RateLimited, 449),
	onStatus(Overloaded, 409, 423, 424, 425, 498, 499),
	onStatus(Unreachable, 0, 301, 302, 303, 307, 308, 421),
	onStatus(Overloaded, 500, 502, 503, 529),
	onWords(Invalid, "invalid request*, invalid argument, invalid param*, bad request, validation*, invalid prompt, "+
		"invalid image*, invalid base64, image parse, image too, image file, empty image, unsupported image, failed to download"),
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

// pathParts show a word to be a path into the request, and nameCues come just
// before a name from it. A message that mentions any of requestParts is about the
// request's shape, whatever else it seems to say.
var (
	pathParts    = []string{"messages.", "_fallback", "properties.", "properties[", "properties/", "tools.", "parameters.", "metadata.", "arguments."}
	nameCues     = []string{"ool name: ", "ool named ", "ool: ", "he tool ", "unction: ", "unction ", "roperty ", "roperty: ", "ield: ", "rgument: ", "arameter: "}
	requestParts = phrasesOf("tool, tools, function, functions, schema, property, properties, enum, unknown name, extra field*")
)

// shortFields show that what is too long is a name or a label, and not the payload.
var shortFields = phrasesOf(`name string, id string, description string, user string, name too long, name is too long, name exceeds,
	description too long, description is too long, description exceeds, id too long, id is too long, invalid metadata, stop sequence*`)

// waitWords put a wait in Chinese into the words below.
var waitWords = strings.NewReplacer("请在", "wait ", "将在", "wait ", "将于", "wait ", "请等待", "wait ", "个小时", "h", "小时", "h", "分钟", "m", "秒", "s", "天", "d")

// waitCues come just before a wait.
var waitCues = []string{
	"again in", "again after", "retry in", "retry after", "reset in", "resets in", "reset after", "resets after", "available in", "wait for", "wait",
	"reset at", "resets at", "reset on", "resets on", "again at", "access on", "refresh in", "refreshes in", "limit reached|",
}

var waitUnits = index(map[time.Duration]string{
	time.Millisecond: "ms millisecond milliseconds",
	time.Second:      "s sec secs second seconds",
	time.Minute:      "m min mins minute minutes",
	time.Hour:        "h hr hrs hour hours",
	24 * time.Hour:   "d day days",
}, map[string]time.Duration{})

// allowanceSigns show that a limit with a wait of hours is an allowance, not a rate.
var allowanceSigns = phrasesOf("quota*, allowance, usage")

// windowSigns show that a limit beside a count of input may hold the reply too.
var windowSigns = phrasesOf("model len*, too long, sequence, total")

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
	",":       ",",
	"filler": `the a an this that your you our its s model models is are was be been has have had contains contain of to than or
		equal least first only just about approximately currently must should can cannot not token tokens length len size count number num
		sequence too long large available configured resulted with at n which ) ` + "`",
}, map[string]string{})

// clues are tried in order, for each number.
var clues = slices.Concat(
	cluesFor(unrelated, "# unit", "# input unit", "vague #", "in # input", "# over number vague", "unit #", "unit limit #"),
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
	cluesFor(ofRequest, "request #", "# , over limit", "# , over context"),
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
