// Package container has the collections that cotask needs and the standard library lacks: a linked
// list that allocates nothing, and a queue and a map that give memory back when they shrink.
package container
