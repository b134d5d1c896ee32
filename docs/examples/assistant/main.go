// Command assistant is a desktop assistant that keeps its key in the keyring,
// spends only with consent, and says which model is answering.
package main

import (
	"bufio"
	"context"
	"flag"
	"log"
	"os"

	"example.com/laneres/docs/examples/provider"
	"github.com/godbus/dbus/v5"
)

func main() {
	file := flag.String("lanes", "lanes.json", "the lanes file")
	a := &assistant{terminal: terminal{bufio.NewReader(os.Stdin), os.Stdout}, keys: newKeyring(sessionBus())}
	flag.StringVar(&a.consentFile, "consent", "consent.txt", "where the user's instruction is kept")
	flag.StringVar(&a.settingsFile, "settings", "settings.json", `the assistant's settings, such as {"min_quality": 50}`)
	flag.Parse()
	var err error
	if a.lanes, err = provider.ReadLanes(*file); err == nil {
		err = a.run(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

// sessionBus returns the desktop's bus, or nil if it has none.
func sessionBus() *dbus.Conn {
	bus, err := dbus.SessionBusPrivateNoAutoStartup()
	if err != nil || bus.Auth(nil) != nil || bus.Hello() != nil {
		return nil
	}
	return bus
}
