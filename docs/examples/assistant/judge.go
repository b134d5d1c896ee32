package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/shared"
)

// A judgement is what a message means for routing. People have too many ways of
// saying "stay on device" for a table of phrases, so a model reads the message.
type judgement struct {
	Asks request `json:"asks"`
	Task task    `json:"task"`
}

type (
	request string
	task    string
)

const (
	nothing, showStatus, showMap, useCloud, stayLocal request = "nothing", "status", "map", "use_cloud", "stay_local"
	noTask, boundedTask, openTask                     task    = "none", "bounded", "open"
)

// Where the parts of a message disagree, the later in these lists wins.
var (
	requests = []request{nothing, showStatus, showMap, useCloud, stayLocal}
	tasks    = []task{noTask, boundedTask, openTask}
)

const (
	judgePrompt = `Judge the user's message, and do not answer it. "asks": "stay_local" if they want work kept private, offline or ` +
		`free of charge; "use_cloud" if they allow the cloud or paid models; "status" if they ask which model is answering; "map" if ` +
		`they ask how you choose a model, or what you know of each; else "nothing". "task": "none" if there is nothing more to ` +
		`answer; "bounded" if a small model could answer it; else "open".`
	judgeSchema = `{"type": "object", "additionalProperties": false, "required": ["asks", "task"], "properties": {
		"asks": {"enum": ["nothing", "status", "map", "use_cloud", "stay_local"]}, "task": {"enum": ["none", "bounded", "open"]}}}`

	overlap   = 100 // bytes that one part repeats of the last, so that no short sentence is only ever cut
	leastPart = 3 * overlap
)

// judge has a local lane read a message, in as many parts as its budget needs.
// It must be local: the message may be the very one that asks to keep it so.
func (a *assistant) judge(ctx context.Context, message string) (judgement, error) {
	judged, framing := judgement{nothing, noTask}, provider.Tokens(judging(""))
	for rest := message; ; {
		var part judgement
		var size int
		req := a.request(laneres.LocalOnly())
		req.Role, req.Tokens, req.MaxOutput = "judge", framing+min(len(rest), leastPart), 400
		if _, err := a.lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) (err error) {
			size = min(len(rest), call.Budget().Payload()-framing)
			part, err = a.judgePart(ctx, call, judging(strings.ToValidUTF8(rest[:size], "")))
			return err
		}); err != nil {
			return judged, err
		}
		judged.Asks = requests[max(slices.Index(requests, judged.Asks), slices.Index(requests, part.Asks))]
		judged.Task = tasks[max(slices.Index(tasks, judged.Task), slices.Index(tasks, part.Task))]
		if size == len(rest) {
			return judged, nil
		}
		rest = rest[size-overlap:]
	}
}

func judging(text string) []provider.Message {
	return append([]provider.Message{{Role: "system", Content: judgePrompt}}, provider.Prompt(text)...)
}

func (a *assistant) judgePart(ctx context.Context, call *laneres.Call, messages []provider.Message) (judged judgement, err error) {
	if err := call.Spend(provider.Tokens(messages)); err != nil {
		return judged, err
	}
	params := provider.OpenAIChat(call, messages)
	params.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{
		JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "judgement", Schema: json.RawMessage(judgeSchema)},
	}
	chat := openai.NewChatCompletionService(provider.OpenAIOptions(call.Lane(), a.keys.key(call.Lane().Credential()))...)
	reply, err := chat.New(ctx, params)
	if err != nil {
		return judged, err
	}
	if len(reply.Choices) == 0 || json.Unmarshal([]byte(reply.Choices[0].Message.Content), &judged) != nil ||
		!slices.Contains(requests, judged.Asks) || !slices.Contains(tasks, judged.Task) {
		return judged, laneres.Skip(nil) // a bad answer, for which the lane is not demoted
	}
	return judged, nil
}
