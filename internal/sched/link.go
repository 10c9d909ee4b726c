package sched

import (
	"sync/atomic"
	"unsafe"
)

// A link is an atomic.Pointer that can be given its first value with a plain store, before
// anybody else can see it. An atomic store costs a tenth of an await.
type link[T any] struct{ p unsafe.Pointer }

func (l *link[T]) init(v *T)  { l.p = unsafe.Pointer(v) }                      //nolint:gosec // typed by T
func (l *link[T]) store(v *T) { atomic.StorePointer(&l.p, unsafe.Pointer(v)) } //nolint:gosec // typed by T
func (l *link[T]) load() *T   { return (*T)(atomic.LoadPointer(&l.p)) }

// claim stores v, and reports true, if l is nil.
func (l *link[T]) claim(v *T) bool {
	return atomic.CompareAndSwapPointer(&l.p, nil, unsafe.Pointer(v)) //nolint:gosec // typed by T
}
