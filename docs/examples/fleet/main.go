// Command fleet is one replica of a service whose replicas tell each other about
// rate limits, through Valkey. Start two:
//
//	your-secret-manager | go run ./fleet -lanes chat/lanes.json -consent granted -addr 127.0.0.1:8090
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
	"github.com/redis/go-redis/v9"
)

func main() {
	base := laneres.Request{Role: "chat", Board: new(laneres.Board), Timeout: time.Minute}
	flag.TextVar(&base.Consent, "consent", base.Consent, `"granted" lets the service use paid and remote lanes`)
	file, addr := flag.String("lanes", "lanes.json", "the lanes file"), flag.String("addr", "127.0.0.1:8090", "where to listen")
	valkey := flag.String("valkey", "127.0.0.1:6379", "Valkey's address")
	flag.Parse()
	lanes, keys, err := provider.Load(*file, os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	base.Credentials = keys.States()
	news := newNews()
	go news.exchange(context.Background(), redis.NewClient(&redis.Options{Addr: *valkey, MaxRetries: -1}))

	http.HandleFunc("GET /lane", func(w http.ResponseWriter, r *http.Request) {
		lane, _ := lanes.Name(r.Context(), news.inform(r.Context(), lanes, base))
		_, _ = io.WriteString(w, string(lane.ID()))
	})
	http.HandleFunc("POST /ask", func(w http.ResponseWriter, r *http.Request) {
		prompt, answer := r.FormValue("prompt"), ""
		req := base
		req.Tokens = provider.Tokens(prompt)
		receipt, err := lanes.Serve(r.Context(), news.inform(r.Context(), lanes, req), func(ctx context.Context, call *laneres.Call) (err error) {
			answer, err = provider.Answer(ctx, call, keys[call.Lane().Credential()], prompt)
			news.tell(call.Lane().ID(), err)
			return err
		})
		slog.Info("turn", "receipt", receipt, "error", err)
		if err != nil {
			http.Error(w, err.Error(), laneres.HTTPStatus(err))
			return
		}
		w.Header().Set("Calls", receipt.String())
		_, _ = io.WriteString(w, answer)
	})
	log.Fatal(http.ListenAndServe(*addr, nil))
}
