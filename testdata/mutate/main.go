// Command mutate makes small wrong edits to the engine, one at a time, and lists those
// that none of its tests notices. It forces each condition, moves each
// comparison's boundary, and drops each assignment and call. It changes no file.
//
//	go -C testdata/mutate run . [-quick] [PATTERN]
//
// The pattern selects edits by their description, such as "^gates.go".
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/build"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

const slowTests = "TestProperties|CanFail$|Storm$|TestConcurrent|TestTruthTable|TestIdleAccounts|TestLimits$|TestASlowEqual"

// engine lists the folders whose code is edited.
var engine = []string{".", "./internal/breaker", "./internal/clock", "./internal/limit"}

var quick = flag.Bool("quick", false, "leave out the slow tests, so that more edits survive")

func main() {
	flag.Parse()
	if err := run(strings.Join(flag.Args(), "|")); err != nil {
		log.Fatal(err)
	}
}

func run(pattern string) error {
	selected, patternErr := regexp.Compile(pattern)
	root, rootErr := filepath.Abs("../..")
	dir, dirErr := os.MkdirTemp("", "mutate")
	defer func() { _ = os.RemoveAll(dir) }()
	if err := errors.Join(patternErr, rootErr, dirErr); err != nil {
		return err
	}
	tests := filepath.Join(dir, "tests")
	edits, err := compile(root, dir, tests)
	if err != nil {
		return err
	}
	if err := test(root, tests, 0); err != nil {
		return fmt.Errorf("the tests fail with no edit: %w", err)
	}

	var wg sync.WaitGroup
	var tried, survived atomic.Int32
	slots := make(chan struct{}, runtime.NumCPU())
	for i, edit := range edits {
		if !selected.MatchString(edit) {
			continue
		}
		slots <- struct{}{}
		wg.Go(func() {
			if tried.Add(1); test(root, tests, i+1) == nil {
				survived.Add(1)
				fmt.Println(edit)
			}
			<-slots
		})
	}
	wg.Wait()
	fmt.Printf("%d of %d edits survived\n", survived.Load(), tried.Load())
	return nil
}

// compile builds the package's tests once, with every edit planted in them.
func compile(root, dir, tests string) (edits []string, err error) {
	sources, overlay := map[string]string{}, map[string]string{}
	for _, folder := range engine {
		pkg, err := build.ImportDir(filepath.Join(root, folder), 0)
		if err != nil {
			return nil, err
		}
		sources[filepath.Join(folder, "mutant.go")] = "package " + pkg.Name + switchSource
		for _, name := range pkg.GoFiles {
			name = filepath.Join(folder, name)
			if sources[name], err = plant(root, name, &edits); err != nil {
				return nil, err
			}
		}
	}
	for name, source := range sources {
		planted := filepath.Join(dir, strconv.Itoa(len(overlay))+".go")
		overlay[filepath.Join(root, name)] = planted
		err = errors.Join(err, os.WriteFile(planted, []byte(source), 0o600))
	}
	list, listErr := json.Marshal(struct{ Replace map[string]string }{overlay})
	listFile := filepath.Join(dir, "overlay.json")
	if err := errors.Join(err, listErr, os.WriteFile(listFile, list, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command("go", append([]string{"test", "-c", "-vet=off", "-overlay", listFile, "-o", tests + "/"}, engine...)...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	return edits, cmd.Run()
}

// test runs the quick tests, and then the slow ones. An edit can loop without
// end, so both time and memory are limited.
func test(root, tests string, mutant int) error {
	for _, flags := range [][]string{
		{"-test.timeout=3s", "-test.skip=" + slowTests},
		{"-test.timeout=60s", "-test.run=" + slowTests},
	} {
		cmd := exec.Command("sh", append([]string{"-c", `ulimit -d 2000000; for t in "$0"/*; do "$t" -test.failfast "$@" || exit; done`, tests}, flags...)...)
		cmd.Dir, cmd.Env = root, append(os.Environ(), "MUTANT="+strconv.Itoa(mutant))
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		if *quick {
			break
		}
	}
	return nil
}
