// Command reader summarizes a long text in parts, on this device where it can.
// Given -consent granted, and keys on standard input, it uses a paid lane for
// the parts on which the local one fails.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

const (
	instruction = "Summarize:\n"
	leastPart   = 100 // bytes; a smaller part is not worth a call
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var consent laneres.Consent
	flag.TextVar(&consent, "consent", consent, `"granted" allows paid and remote lanes`)
	file := flag.String("lanes", "lanes.json", "the lanes file")
	flag.Parse()
	if flag.NArg() == 0 {
		return errors.New("name the text to read: reader [flags] FILE [flags]")
	}
	text, err := os.ReadFile(flag.Arg(0))
	if err := errors.Join(err, flag.CommandLine.Parse(flag.Args()[1:])); err != nil {
		return err
	}
	if flag.NArg() > 0 {
		return errors.New("name only one text")
	}
	lanes, keys, err := provider.Load(*file, os.Stdin)
	if err != nil {
		return err
	}
	return newReader(lanes, keys, consent).read(context.Background(), string(text), func(lane laneres.Lane, _, summary string) {
		fmt.Printf("[%s] %s\n", lane, summary)
	})
}

// framing is the tokens of a call, apart from its part.
var framing = provider.Tokens(provider.Prompt(instruction))

type reader struct {
	lanes *laneres.Resolver
	keys  provider.Keys
	req   laneres.Request
	holds map[laneres.ID]int // for each lane, the payload that it has been found to take
}

func newReader(lanes *laneres.Resolver, keys provider.Keys, consent laneres.Consent) *reader {
	return &reader{lanes, keys, laneres.Request{
		Role: "summarize", Work: laneres.Bounded, // bounded work goes to free, local lanes first
		Consent: consent, Credentials: keys.States(), Board: new(laneres.Board), Timeout: 5 * time.Minute,
	}, map[laneres.ID]int{}}
}

// read serves one turn for each part. A part is cut only once its lane is known.
func (r *reader) read(ctx context.Context, text string, emit func(lane laneres.Lane, part, summary string)) error {
	for text != "" {
		var part, summary string
		req := r.req
		req.Tokens = framing + min(leastPart, len(text))
		receipt, err := r.lanes.Serve(ctx, req, func(ctx context.Context, call *laneres.Call) (err error) {
			part, summary, err = r.readPart(ctx, call, text)
			return err
		})
		if err != nil {
			return err
		}
		served, _ := receipt.Served()
		emit(served.Lane(), part, summary)
		text = text[len(part):]
	}
	return nil
}

func (r *reader) readPart(ctx context.Context, call *laneres.Call, text string) (part, summary string, err error) {
	id := call.Lane().ID()
	// Where an overflow gave figures, Serve has narrowed this budget.
	if payload := call.Budget().Payload(); r.holds[id] == 0 || payload < r.holds[id] {
		r.holds[id] = payload
	}
	for {
		part = cut(text, max(leastPart, r.holds[id]-framing))
		if call.Lane().Meta("api") == "ollama" {
			summary, err = askOllama(ctx, call, provider.Prompt(instruction+part))
		} else {
			summary, err = provider.Answer(ctx, call, r.keys[call.Lane().Credential()], provider.Prompt(instruction+part))
		}
		// Ollama's overflow gives none, and laneres does not guess. Halving is a
		// guess that a reader can afford.
		if f := call.Failure(); f == nil || f.Cause != laneres.TooLarge || f.Input > 0 || len(part) <= leastPart {
			return part, summary, err
		}
		r.holds[id] = framing + len(part)/2
	}
}

// cut returns at most limit bytes of text, ending at a word or else a character.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	if end := strings.LastIndexAny(text[:limit], " \n"); end > limit/2 {
		return text[:end+1]
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(text[limit]); i++ {
		limit--
	}
	return text[:limit]
}
