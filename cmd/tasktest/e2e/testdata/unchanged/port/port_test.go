// Package port has a TestMain that cannot run twice at once, as if it listened on a fixed port.
package port

import (
	"log"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if err := os.Mkdir("taken", 0o700); err != nil {
		log.Fatal(err)
	}
	defer os.Remove("taken")
	m.Run()
}

func TestPasses(*testing.T) { go func() {}() }

func TestFails(t *testing.T) {
	ch := make(chan int, 2)
	go func() { ch <- 1 }()
	ch <- 2
	if <-ch == 1 {
		t.Error("the goroutine was first")
	}
}

func TestPassesToo(*testing.T) { go func() {}() }
