// Command chat is a streaming chat service that survives a provider's failure.
//
//	your-secret-manager | go run ./chat -lanes chat/lanes.json -consent granted
//	curl -N -d 'Hello' 127.0.0.1:8080/chat
//	curl 127.0.0.1:8080/status
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

func main() {
	req := laneres.Request{Role: "chat", Board: new(laneres.Board), Timeout: 30 * time.Second, Idle: 15 * time.Second}
	flag.TextVar(&req.Consent, "consent", req.Consent, `"granted" lets the service use paid and remote lanes`)
	file, addr := flag.String("lanes", "lanes.json", "the lanes file"), flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	lanes, keys, err := provider.Load(*file, os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	req.Credentials = keys.States()
	log.Fatal(http.ListenAndServe(*addr, service{lanes, keys, req, slog.Default()}.routes()))
}

type service struct {
	lanes *laneres.Resolver
	keys  provider.Keys
	req   laneres.Request // what every turn has in common
	log   *slog.Logger
}

func (s service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /chat", s.chat)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		if report, err := s.lanes.Explain(r.Context(), s.req); err == nil { // else the client has left
			_, _ = io.WriteString(w, report.String()+"\n")
		}
	})
	return mux
}

func (s service) chat(w http.ResponseWriter, r *http.Request) {
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 4<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	req := s.req
	req.Tokens = provider.Tokens(string(prompt))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	receipt, err := s.lanes.Serve(r.Context(), req, func(ctx context.Context, call *laneres.Call) error {
		return provider.Stream(ctx, call, s.keys[call.Lane().Credential()], string(prompt), func(text string) error {
			call.Commit()
			w.Header().Set("Lane", string(call.Lane().ID()))
			_, err := io.WriteString(w, text)
			return errors.Join(err, http.NewResponseController(w).Flush())
		})
	})
	s.log.Info("turn", "receipt", receipt, "error", err)

	if _, begun := receipt.Served(); err != nil && begun {
		panic(http.ErrAbortHandler) // so that half an answer does not pass for a whole one
	} else if err != nil {
		if refusal, ok := errors.AsType[*laneres.Refusal](err); ok && !refusal.RetryAt.IsZero() {
			w.Header().Set("Retry-After", strconv.Itoa(max(0, int(time.Until(refusal.RetryAt).Seconds()))+1))
		}
		http.Error(w, err.Error(), laneres.HTTPStatus(err))
	}
}
