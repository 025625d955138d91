// This creates files through io_uring, and churns the heap before the kernel reads their names.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"runtime"
	"syscall"

	"example.com/app/lib"
	"github.com/genverbs/verbs/ffi"
)

const files, atCWD = 16, -100

var garbage [][]byte

func main() {
	check(os.Chdir(os.Args[1]))
	var ring lib.IoUring
	check(lib.QueueInit(files, &ring, 0))
	defer lib.QueueExit(&ring)

	// The function keeps its pointer, so it takes one, and the caller keeps the memory.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for i := range files {
		path, _ := ffi.CString(name(i))
		pinner.Pin(path)
		lib.PrepOpenat(lib.GetSqe(&ring), atCWD, path, syscall.O_CREAT|syscall.O_WRONLY, 0o600)
	}
	for range 5 {
		runtime.GC()
		for range 10_000 {
			garbage = append(garbage, bytes.Repeat([]byte("x"), len(name(0))+1))
		}
	}
	n, err := lib.Submit(&ring)
	check(err)
	fmt.Println("submitted", n)

	for range files {
		cqe, err := lib.WaitCqe(&ring)
		check(err)
		if cqe.Res < 0 {
			log.Fatal(syscall.Errno(-cqe.Res))
		}
		lib.CqeSeen(&ring, cqe)
	}
	entries, err := os.ReadDir(".")
	check(err)
	for i, entry := range entries {
		if entry.Name() != name(i) {
			log.Fatalf("file %d is named %q", i, entry.Name())
		}
	}
	fmt.Println(len(entries), "files have their names")
}

func name(i int) string { return fmt.Sprintf("opened-through-io_uring-%02d", i) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
