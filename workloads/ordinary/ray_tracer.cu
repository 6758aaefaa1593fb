// Spheres with shadows and reflections: small vector classes, a scene passed by value, and rays that end apart.
#include "../workload.h"

struct Vec {
    float x, y, z;
    __host__ __device__ Vec operator+(Vec o) const { return {x + o.x, y + o.y, z + o.z}; }
    __host__ __device__ Vec operator-(Vec o) const { return {x - o.x, y - o.y, z - o.z}; }
    __host__ __device__ Vec operator*(float s) const { return {x * s, y * s, z * s}; }
    __host__ __device__ float dot(Vec o) const { return x * o.x + y * o.y + z * o.z; }
    __host__ __device__ Vec unit() const { return *this * (1 / sqrtf(dot(*this))); }
};

enum class Finish : unsigned char { matte, mirror, checked };

struct Sphere {
    Vec centre, colour;
    float radius;
    Finish finish;
};

struct Scene {
    Sphere spheres[9];
    int count;
    Vec light;

    __host__ __device__ const Sphere* hit(Vec origin, Vec direction, float& nearest) const {
        const Sphere* found = nullptr;
        nearest = INFINITY;
        for (const Sphere* sphere = spheres; sphere != spheres + count; ++sphere) {
            const Vec offset = sphere->centre - origin;
            const float along = offset.dot(direction);
            const float square = along * along - offset.dot(offset) + sphere->radius * sphere->radius;
            if (square < 0) continue;
            const float distance = along - sqrtf(square);
            if (distance > 1e-2f && distance < nearest) nearest = distance, found = sphere;
        }
        return found;
    }

    __host__ __device__ Vec trace(float u, float v) const {
        Vec origin{0, 0, 0}, direction = Vec{u, v, 1}.unit(), colour{0, 0, 0};
        float weight = 1, distance;
        for (int bounce = 0; bounce < 4; ++bounce) {
            const Sphere* sphere = hit(origin, direction, distance);
            if (!sphere) return colour + Vec{0.2f, 0.3f, fabsf(direction.y)} * weight;
            origin = origin + direction * distance;
            const Vec normal = (origin - sphere->centre).unit();
            direction = direction - normal * (2 * direction.dot(normal));
            float shade = 0.1f;
            if (!hit(origin, light, distance))
                shade += fmaxf(0, normal.dot(light)) + powf(fmaxf(0, direction.dot(light)), 20);
            if (sphere->finish == Finish::checked && (int(floorf(origin.x * 2)) + int(floorf(origin.z * 2))) % 2)
                shade /= 3;
            colour = colour + sphere->colour * (shade * weight);
            if (sphere->finish != Finish::mirror) break;
            weight *= 0.6f;
        }
        return colour;
    }
};

__global__ void render(Scene scene, int width, int height, Vec* image) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * width + x] = scene.trace(2.f * x / width - 1, 2.f * y / height - 1);
}

int main(int argc, char** argv) {
    const int width = 150, height = 90 * wl::start("ray_tracer", argc, argv);
    wl::Random random;
    const auto real = [&](double low, double high) { return float(random.real(low, high)); };
    Scene scene{{}, 9, Vec{-1, 2, -1.5f}.unit()};
    for (int i = 0; i < scene.count; ++i)
        scene.spheres[i] = {
            {real(-4, 4), real(-4, 4), real(4, 8)}, {real(0, 1), real(0, 1), real(0, 1)}, real(1, 2), Finish(i % 3)};

    wl::Buffer<float> d_image(3 * width * height);
    const dim3 grid(wl::ceil_div(width, 8), wl::ceil_div(height, 8));
    wl::time_kernels([&] { render<<<grid, dim3(8, 8)>>>(scene, width, height, d_image.as<Vec>()); });
    std::vector<Vec> want(width * height);
    wl::time_host([&] {
        for (int i = 0; i < width * height; ++i)
            want[i] = scene.trace(2.f * (i % width) / width - 1, 2.f * (i / width) / height - 1);
    });

    // Rounding decides on which side of an edge a few rays fall.
    const auto got = d_image.read();
    int different = 0;
    for (int i = 0; i < width * height; ++i) {
        const Vec error = want[i] - Vec{got[3 * i], got[3 * i + 1], got[3 * i + 2]};
        different += !(error.dot(error) < 1e-5f);
    }
    if (different > width * height / 2000) wl::fail("%d pixels differ", different);
    return wl::pass();
}
