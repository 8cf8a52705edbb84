/*
 * vismap.h
 *	  Reads the bits of a visibility map page.  Pure functions.
 */
#ifndef BGV_VISMAP_H
#define BGV_VISMAP_H

#include "access/visibilitymap.h"
#include "storage/bufpage.h"

#define BGV_VM_HEADER MAXALIGN(SizeOfPageHeaderData)
#define BGV_VM_BLOCKS_PER_BYTE (BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define BGV_VM_BLOCKS_PER_PAGE                                                 \
	((BlockNumber) ((BLCKSZ - BGV_VM_HEADER) * BGV_VM_BLOCKS_PER_BYTE))

/* The bits of a heap block, on the map page that covers it. */
static inline uint8
bgv_vm_bits(const char *page, BlockNumber heap_block)
{
	BlockNumber slot = heap_block % BGV_VM_BLOCKS_PER_PAGE;
	uint8 byte = page[BGV_VM_HEADER + slot / BGV_VM_BLOCKS_PER_BYTE];

	return (byte >> (slot % BGV_VM_BLOCKS_PER_BYTE * BITS_PER_HEAPBLOCK)) &
		   VISIBILITYMAP_VALID_BITS;
}

static inline bool
bgv_vm_is_set(const char *page, BlockNumber heap_block)
{
	return bgv_vm_bits(page, heap_block) & VISIBILITYMAP_ALL_VISIBLE;
}

/* One past the last heap block that this map page marks, or 0. */
static inline BlockNumber
bgv_vm_end(const char *page, BlockNumber map_block)
{
	BlockNumber slots = BGV_VM_BLOCKS_PER_PAGE;

	for (const uint64 *word = (const uint64 *) (page + BLCKSZ) - 1;
		 slots > 0 && *word == 0; word--)
		slots -= sizeof(uint64) * BGV_VM_BLOCKS_PER_BYTE;
	while (slots > 0 && !bgv_vm_is_set(page, slots - 1))
		slots--;
	return slots > 0 ? map_block * BGV_VM_BLOCKS_PER_PAGE + slots : 0;
}

#endif
