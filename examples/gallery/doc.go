// Package gallery is small programs that each have one bug and its fix, and tests which
// show that tasktest finds every bug and passes every fix. They are in the test files.
//
// To see one fail, and to print the table in docs/testing.md:
//
//	go test ./examples/gallery -run TestBug/lock_order
//	make gallery
package gallery
