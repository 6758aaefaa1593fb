// Asks for more shared stack than there is, which must stop the kernel with a message.
#include <stdio.h>

int main(void) {
    int last = 0;
#pragma omp target map(last)
    {
        int numbers[1 << 26];
#pragma omp parallel for
        for (int i = 0; i < 100; ++i) numbers[i] = i;
        last = numbers[99];
    }
    printf("%d\n", last);
}
