/*
 * values.h
 *	  Finds the values of a row or an index entry, trusting none of its bytes.
 */
#ifndef BGV_VALUES_H
#define BGV_VALUES_H

/* The types whose functions follow offsets that are inside a value. */
typedef enum BgvContent
{
	BGV_CONTENT_OPAQUE,
	BGV_CONTENT_ARRAY,
	BGV_CONTENT_JSONB,
	BGV_CONTENT_NUMERIC
} BgvContent;

/* How the values of a column are stored. */
typedef struct BgvShape
{
	int16 length; /* as attlen */
	uint8 alignment;
	bool by_value;
	BgvContent content;
	int16 element_length; /* for an array */
	uint8 element_alignment;
	Oid element_type;

	/* It may hold lengths or offsets that no rule here checks. */
	bool has_unchecked_insides;
} BgvShape;

typedef struct BgvValues
{
	Datum *values;
	bool *nulls;
	int count;	   /* how many were found; after a fault, the bad one's index */
	size_t end;	   /* of the last one */
	uint8 padding; /* the bytes between them, OR-ed together */
	bool any_packed; /* one is compressed, or in the TOAST table */
} BgvValues;

extern const char *bgv_split_values(const BgvShape *shapes, int count,
									const bits8 *present, const char *data,
									size_t length, BgvValues *result);
extern bool bgv_pglz_is_whole(const uint8 *data, size_t length,
							  size_t plain_size);
extern const char *bgv_content_fault(const BgvShape *shape, const char *data,
									 size_t length);

#endif
