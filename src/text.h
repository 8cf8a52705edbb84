/*
 * text.h
 *	  Text that travels between databases of different encodings.
 */
#ifndef BGV_TEXT_H
#define BGV_TEXT_H

/* Holds a detail, a note or a reason. */
#define BGV_SENTENCE_SIZE 256

/* These fill a char array, cutting only between characters. */
#define BGV_COPY_TEXT(array, text) bgv_text_copy(array, sizeof(array), text)
#define BGV_PRINT_TEXT(array, ...)                                             \
	bgv_text_print(array, sizeof(array), __VA_ARGS__)

extern void bgv_text_copy(char *target, size_t size, const char *text);
extern void bgv_text_print(char *target, size_t size, const char *format, ...)
	pg_attribute_printf(3, 4);
extern const char *bgv_text_from_database(const char *text);
extern const char *bgv_text_to_database(const char *text);
extern const char *bgv_text_to_utf8(const char *text);

#endif
