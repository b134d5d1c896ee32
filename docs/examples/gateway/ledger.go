package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"example.com/laneres"
)

// A ledger is a file of every charge, so that a restart does not renew a cap.
type ledger struct {
	now func() time.Time

	mu      sync.Mutex
	file    *os.File
	spent   map[period]float64
	wallets map[period]*laneres.Cap
}

type period struct {
	Tenant string `json:"tenant"`
	Month  string `json:"month"`
}

type entry struct {
	period
	Lane   laneres.ID    `json:"lane"`
	Usage  laneres.Usage `json:"usage,omitzero"` // absent if the reply gave none: the charge is then its worst case
	Charge float64       `json:"charge"`
}

func openLedger(path string, now func() time.Time) (*ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &ledger{now: now, file: file, spent: map[period]float64{}, wallets: map[period]*laneres.Cap{}}
	for entries, line := json.NewDecoder(file), 1; ; line++ {
		var e entry
		if err := entries.Decode(&e); err == io.EOF {
			return l, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
		}
		l.spent[e.period] += e.Charge
	}
}

func (l *ledger) month() string { return l.now().UTC().Format("2006-01") }

func (l *ledger) wallet(t *tenant, month string) *laneres.Cap {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := period{t.name, month}
	if l.wallets[p] == nil {
		l.wallets[p] = laneres.NewCap(max(0, t.cap-l.spent[p]))
	}
	return l.wallets[p]
}

func (l *ledger) record(t *tenant, month string, receipt laneres.Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range receipt.Attempts {
		if e := (entry{period{t.name, month}, a.Decision.Lane().ID(), a.Usage, a.Charge}); e.Charge > 0 {
			l.spent[e.period] += e.Charge
			if err := json.NewEncoder(l.file).Encode(e); err != nil {
				slog.Error("a charge is not in the ledger", "entry", e, "error", err)
			}
		}
	}
}

func (l *ledger) spentBy(t *tenant) float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spent[period{t.name, l.month()}]
}
