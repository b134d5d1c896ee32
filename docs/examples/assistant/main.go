// Command assistant is a desktop assistant that keeps its key in the keyring and
// spends only with consent.
//
//	go run ./assistant -lanes assistant/lanes.json [-adopt old-config.json]
//
// To be asked about consent again, delete the consent file.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
	"github.com/godbus/dbus/v5"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	file := flag.String("lanes", "lanes.json", "the lanes file")
	consentFile := flag.String("consent", "consent.txt", "where the user's instruction is kept")
	adopt := flag.String("adopt", "", "a file with a plaintext key to offer to the keyring")
	credential := flag.String("as", "hosted.key", "the credential to store that key as")
	flag.Parse()
	lanes, _, err := provider.Load(*file, strings.NewReader(""))
	if err != nil {
		return err
	}
	bus, err := dbus.ConnectSessionBus()
	if err != nil {
		return err
	}
	in := bufio.NewScanner(os.Stdin)
	a := &assistant{lanes: lanes, keys: newKeyring(bus), consentFile: *consentFile, judge: modelJudge(lanes), log: slog.Default()}
	a.confirm = func(question string) bool {
		fmt.Print(question, " [y/N] ")
		return in.Scan() && strings.EqualFold(strings.TrimSpace(in.Text()), "y")
	}
	if *adopt != "" {
		if err := a.adopt(ctx, *adopt, laneres.CredentialID(*credential)); err != nil {
			return err
		}
	}
	greeting, err := a.greet(ctx)
	if err != nil {
		return err
	}
	for fmt.Println(greeting); in.Scan(); {
		if answer, lane, err := a.reply(ctx, in.Text()); err != nil {
			fmt.Println(err)
		} else {
			fmt.Printf("[%s] %s\n", lane, answer)
		}
	}
	return in.Err()
}
