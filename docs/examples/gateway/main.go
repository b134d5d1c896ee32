// Command gateway serves several tenants from several providers, behind the
// text part of the OpenAI API. SIGHUP reloads the lanes file.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

type gateway struct {
	lanes     atomic.Pointer[laneres.Resolver]
	board     laneres.Board // one for every tenant, and it outlives a reload
	tenants   []*tenant
	ledger    *ledger
	telemetry *telemetry
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	lanesFile, tenantsFile := flag.String("lanes", "lanes.json", "the lanes file"), flag.String("tenants", "tenants.json", "each tenant's monthly cap")
	ledgerFile := flag.String("ledger", "ledger.jsonl", "where every charge is written, and read again at start")
	addr, admin := flag.String("addr", "127.0.0.1:8070", "where tenants call"), flag.String("admin", "127.0.0.1:8071", "where /status and /metrics are")
	flag.Parse()
	lanes, keys, err := provider.Load(*lanesFile, os.Stdin)
	if err != nil {
		return err
	}
	g := new(gateway)
	g.lanes.Store(lanes)
	if g.tenants, err = readTenants(*tenantsFile, keys); err != nil {
		return err
	}
	if g.ledger, err = openLedger(*ledgerFile, time.Now); err != nil {
		return err
	}
	exporter, err := stdouttrace.New() // put your collector's exporter here
	if err != nil {
		return err
	}
	traces := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	g.telemetry = newTelemetry(traces, &g.board)

	signals, failed := make(chan os.Signal, 1), make(chan error, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	server := &http.Server{Addr: *addr, Handler: g.api(), ReadHeaderTimeout: 10 * time.Second}
	go func() { failed <- server.ListenAndServe() }()
	go func() { failed <- http.ListenAndServe(*admin, g.admin()) }()
	for {
		select {
		case err := <-failed:
			return err
		case s := <-signals:
			if s != syscall.SIGHUP { // turns under way finish first, so that each is in the ledger
				return errors.Join(server.Shutdown(context.Background()), traces.Shutdown(context.Background()))
			}
			g.reload(*lanesFile)
		}
	}
}

// reload swaps the lanes. Turns under way finish on the old ones.
func (g *gateway) reload(file string) {
	lanes, err := provider.ReadLanes(file)
	if err != nil {
		slog.Error("the lanes are not reloaded", "error", err)
		return
	}
	g.lanes.Store(lanes)
	slog.Info("the lanes are reloaded", "lanes", len(lanes.Lanes()))
}
